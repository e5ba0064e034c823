"""Arrays in, arrays out: the arithmetic whose results a person sees.

`measurements` (with `timing` and `edges`), `spectrum`, and the trigger's `detector`. Only `detector` loads
numba. Nothing here reads a hub: `client/measuring.py` does that. It may import `store`, `protocol` and the
packages below them, but no client and no process.
"""
