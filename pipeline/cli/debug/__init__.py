"""`streamhub debug`."""
