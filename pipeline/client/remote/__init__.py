"""Hubs that are reached over WebSocket: one of ours in `hub`, and a plain StreamHub in `plain`.

Nothing here may load numba. It may import the rest of `client`, but for the parts that do.
"""
