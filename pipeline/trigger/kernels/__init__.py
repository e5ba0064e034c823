"""The part of the trigger that meets every sample."""
