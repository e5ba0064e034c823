"""The desktop oscilloscope. `app.py` starts it, and each package imports only those before it.

`model` has the state, `render` makes pixels of it, `panes` has what differs between kinds of pane, `session`
has the files, `feed` talks to the hub, and `widgets` has the window. A frame goes from `feed/frames.py`
through `render/arrange.py` and `render/compose.py` to `render/canvas.py`.
Of the other packages it may import the client, the export and those beneath them.
"""
