"""Hubs that are reached over WebSocket: one of ours in `hub`, and a plain StreamHub in `plain`.

Nothing here may load numba, and nothing outside `client` needs to import it but for `trace_frames`.
"""
