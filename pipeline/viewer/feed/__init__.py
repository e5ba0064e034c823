"""All that waits for the hub, on threads other than the window's.

`polling` asks whatever is due, and `commands` sends the user's changes. It imports `model`, and only those
two modules and `worker` import Qt, whose signals bring results back to the window's thread.
"""
