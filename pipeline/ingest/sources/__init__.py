"""One module for each kind of source, and `table.py`, which lists them.

A kind says how its sockets are opened, what it sends, when it counts as connected, and how
`streamhub doctor` tries it. The doctor imports these modules, so none may import numba.
"""
