"""Put a CONFIG together from its fragments."""

from __future__ import annotations

from pipeline.wire.udps import DESCRIPTOR, HEADER, HEADER_BYTES, MAX_DATAGRAM_BYTES, ConfigError

LONGEST_ASSEMBLY_NS = 400_000_000
"""Less than the time between CONNECTs: a producer may give all its CONFIGs one counter."""


class ConfigParts:
    def __init__(self, max_signals: int) -> None:
        self._max_signals = max_signals
        self._parts: dict[int, bytes] = {}
        self._identity, self._started_ns, self._size_bytes = (0, 0), 0, 0
        self._is_refused = False

    def add(self, datagram: bytes, now_ns: int) -> bytes | None:
        """The payload, once it is whole. The datagram's header has been checked."""
        _, _, counter, index, count, size_bytes = HEADER.unpack_from(datagram)
        part = datagram[HEADER_BYTES : HEADER_BYTES + size_bytes]
        is_stale = now_ns - self._started_ns > LONGEST_ASSEMBLY_NS
        is_another = is_stale or (counter, count) != self._identity
        if self._is_refused and not is_another:
            return None
        if is_another or not self._parts or self._parts.get(index, part) != part:
            self._is_refused = False
            self._parts, self._identity, self._started_ns, self._size_bytes = {}, (counter, count), now_ns, 0
        self._size_bytes += 0 if index in self._parts else len(part)
        self._parts[index] = part
        if self._size_bytes > self._max_signals * DESCRIPTOR.size + MAX_DATAGRAM_BYTES:
            self._parts, self._is_refused = {}, True
            raise ConfigError(
                f"the CONFIG has more signals than the limit of {self._max_signals} (MaxSignals)"
            )
        if len(self._parts) < count:
            return None
        parts, self._parts = self._parts, {}
        return b"".join(parts[index] for index in range(count))
