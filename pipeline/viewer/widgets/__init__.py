"""The Qt window, its parts and its dialogs. `window.py` puts them together.

Each part is given a `Context`, and changes the model through it. It may import all the rest of the viewer.
"""
