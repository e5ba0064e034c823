"""The debug service for Python loops, and the client of any such service."""
