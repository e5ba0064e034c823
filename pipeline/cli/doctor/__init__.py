"""`streamhub doctor`. Its checks change no setting, and leave a running hub alone.

`command` runs them in order. `hub` finds the hub to check, `machine` checks the host, and `sources` the
sources and their socket buffers. Each gives a `finding`. It may import whatever `cli` may.
"""
