"""The kinds of pane: one module for each, and one line in `table.py`.

`kind.py` says what a kind provides. The rest of the viewer asks a pane's kind, and never tests its name.
This package imports `model` and `render`, but neither Qt nor vispy, since reading a session file loads it.
"""
