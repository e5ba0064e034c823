"""Plays a file as a UDPS source. A reader makes tracks of it, and the player gives each a port."""
