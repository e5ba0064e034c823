"""Session files and named layouts: their words, their statements, and their safe place on disk.

It imports `model` and `panes`, and neither Qt nor vispy.
"""
