"""The desktop oscilloscope.

A frame goes from `feed.frames` (queries, off the window's thread) through `draw.scene` (what goes where) and
`draw.compose` (a `Drawing`, in pixels) to `draw.canvas` (OpenGL). `widgets` changes the `model`.
"""
