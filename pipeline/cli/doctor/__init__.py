"""`streamhub doctor`. Its checks change no setting, and leave a running hub alone.

`command` runs them in order. `hub` finds the hub to check, `machine` and `buffers` check the host, and
`sources` and `probe` each source. Each gives a `finding`.
"""
