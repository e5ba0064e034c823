"""A hub reached over WebSocket. Nothing here loads numba.

The gateway shares `trigger_json`, `query_json` and `trace_frames`, so each form is spelt in one place.
"""
