"""The control process: sources, settings and the memory budget."""
