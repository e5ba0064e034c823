"""The compiled half of the store. Nothing here allocates or raises."""
