"""What the numba kernels stand on: compilation and its cache, records, raw memory and libc.

It imports nothing else of ours. Only `cache` can be imported without loading numba.
"""
