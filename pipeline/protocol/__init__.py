"""The schema of all that a hub's processes and clients say to each other, and the settings that they share.

`schema` says what a command and an event are, and `spelling` how they are written in JSON. The commands
themselves are in `messages` (for control), `triggers`, `recorder`, `queries`, `session` and `debugger`, each
beside its reply. Nothing here sends or receives. It may import `runtime` and below, and loads no numba.
"""
