"""The path from the sockets to the rings, in numba. No Python runs on it.

`pump` is the loop. It calls `receive` for a batch of datagrams, `order` to make whole updates in counter
order, `stamps` to time them and `decode` to write them. `batch` does the last three at once for a steady
stream. Kernels import only `native`, `wire.udps` and the store's kernels.
"""
