"""The gateway process: the hub over WebSocket and HTTP, and the browser page (`web/`).

A connection passes from `service` through `routes` and `access` to a `session`, which hands each command to
its handler in `commands/` or `queries/`. All that a client is sent goes through its `outbox` and its
`connection`: replies, its `subscriptions`, and the news from `publisher`, `trigger_relay` and `debug_relay`.

It may import the libraries and the base, but no other process.
"""
