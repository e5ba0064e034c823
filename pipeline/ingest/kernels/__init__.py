"""The path from the socket to the rings. No Python runs on it."""
