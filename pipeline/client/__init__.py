"""One interface to a hub."""
