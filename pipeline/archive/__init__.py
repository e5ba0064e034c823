"""The disk format of history, recordings and shots. docs/archive-format.md describes it."""
