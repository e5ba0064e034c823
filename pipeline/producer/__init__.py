"""UDPS producers."""
