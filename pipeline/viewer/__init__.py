"""The desktop oscilloscope.

A frame goes from `fetch` (queries, off the window's thread) through `compose` (a `Drawing`, in pixels) to
`canvas` (OpenGL). Only `app`, `window`, `controls`, `canvas` and `atlas` import Qt or vispy.
"""
