"""Shared-memory rings, their summaries, and queries on them."""
