"""What the user has chosen to see, as plain values. Nothing here touches a window or a hub."""
