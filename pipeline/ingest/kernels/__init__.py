"""The compiled path from socket to ring. Nothing here allocates or raises."""
