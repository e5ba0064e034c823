"""The recorder process, which writes the history, recordings and shots as archives.

- The main loop (`service`) only passes messages. `commands` has the handler of each.
- The command thread changes what is wanted: `recordings`, `shots` and the `shot_folder`.
- The `writing` thread copies samples, with a writer each for the `history`, a recording and the shots.
- They share a `context`, and the `state` files from which a killed recorder's successor goes on.

It may import `client`, `archive`, `bus` and what lies below them, but no other process. Every hub has a
recorder, so numba and pyarrow are loaded only once there is something to write: `writing` and
`recording_plan` are imported late, and only they lead to those two.
"""
