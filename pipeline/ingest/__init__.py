"""The ingest process: from one source's socket to its rings."""
