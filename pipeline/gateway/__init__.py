"""The gateway process: the StreamHub protocol over WebSocket and HTTP."""
