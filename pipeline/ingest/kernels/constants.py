"""What the kernels that read the sockets and the code that opens them must agree on. It imports no numba."""

MAX_SOCKETS = 510
"""Of one source."""
MESSAGE_CHARGE_BYTES = 900
"""About what Linux counts against a socket's buffer for each message, besides its size."""
STALL_NS = 100_000_000
"""An ingest should be able to go without a CPU for this long."""

NEVER_NS = 2**62
NO_WRONG_LENGTH = -1
"""In place of the length of a raw UDP datagram that did not fit its layout."""

# The socket module does not name these.
SO_TIMESTAMPNS, SO_RXQ_OVFL, UDP_GRO = 35, 40, 104
