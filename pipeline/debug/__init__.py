"""The debug service for Python loops, and the client of any such service, MARTe2's among them.

The client is `client` (Debugger), on `session` and `results`. The service is `service` (DebugService), on
`server`, `commands`, `variables`, `loop`, `traces` and `sender`. Both follow `protocol`. It may import
`producer` and the layers beneath that, and no process.
"""
