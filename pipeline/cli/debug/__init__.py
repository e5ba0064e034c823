"""`streamhub debug`: its `commands`, the `session` that they share with the prompt, and their `display`.

It may import whatever `cli` may.
"""
