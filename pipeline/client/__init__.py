"""How a script, a viewer or one of the hub's own processes reads and drives a hub.

`hub.Hub` is the interface, and `connect` gives one. It has five kinds: LocalHub, ArchiveHub and, in `remote`,
RemoteHub, RemoteShot and PlainHub. `queries` carries queries out, for a gateway too.
It may import the base packages, from `analysis` down. Only `local`, `archived` and `queries` load numba.
"""
