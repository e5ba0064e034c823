"""The ingest process: from one source's sockets to its rings.

`service` runs a `Receiver` in a hub. That joins a connection (`sources/`, one module for each kind of source)
to a `Stream`, which drives the numba pump (`kernels/`). `plan` turns a CONFIG into signal groups, and
`timebase` maps the producer's clocks to wall time. It may import the store, the bus and the layers below.
"""
