"""Everything that waits for the hub, on threads other than the window's."""
