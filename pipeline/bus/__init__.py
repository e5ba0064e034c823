"""ZeroMQ, and nothing else: how the processes of one hub send each other commands and state.

`endpoints` names the sockets, `server` is the side that binds them and `client` the side that connects.
The messages are in `protocol`, and samples never travel here. It may import `protocol` and below.
"""
