"""How the gateway runs queries: off the event loop, and within its limits on points and on the disk.

A Query whose handler is in client/queries.py needs nothing here, since `runner` runs any such one. The others
are listed in `handlers`. It may import the rest of `gateway`, but not `commands` or `client.remote`.
"""
