"""The gateway's handlers of commands. `dispatch` checks each command and finds its handler.

A command that control, the trigger process or the recorder carries out needs no handler of its own: its base
class has one, which passes it on. It may import the rest of `gateway`, but nothing of `client.remote`.
"""
