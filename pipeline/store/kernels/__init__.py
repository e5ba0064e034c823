"""The compiled half of the store. Nothing here allocates or raises.

`rings` is the lock-free ring, and `signal_group` the rings that a group's signals share. The writer uses
`append` and `trim`; readers use `search` and `reduce`. It may import only `native`.
"""
