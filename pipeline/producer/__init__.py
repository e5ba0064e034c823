"""UDPS producers: the `Streamer` that Python programs send with, the simulator, and `replay` of files.

`signals` declares and encodes what is sent, and `server` has the socket and its clients. It may import
`client` and the packages below it. Only the replay of a recording loads numba.
"""
