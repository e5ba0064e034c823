"""spead_receiver PORT BUFFER_BYTES KEPT_HEAPS: spead2 from Python, keeping the newest heaps as numpy arrays.

It prints how many datagrams' samples it was given before its input ended.
"""

import socket
import sys
import threading
from collections import deque

import numpy as np
import spead2
import spead2.recv

from bench.streams import DATAGRAM_SAMPLES, HEAP_DATAGRAMS

RING_HEAPS, LIVE_HEAPS = 32, 2

port, buffer_bytes, kept_heaps = map(int, sys.argv[1:])
heap_bytes, pool_heaps = 2 * DATAGRAM_SAMPLES * HEAP_DATAGRAMS, kept_heaps + RING_HEAPS + LIVE_HEAPS + 2
pool = spead2.MemoryPool(0, heap_bytes, pool_heaps, pool_heaps)
config = spead2.recv.StreamConfig(max_heaps=LIVE_HEAPS, memory_allocator=pool, memcpy=spead2.MEMCPY_STD)
stream = spead2.recv.Stream(spead2.ThreadPool(), config, spead2.recv.RingStreamConfig(heaps=RING_HEAPS))
with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
    udp.sendto(b"", ("127.0.0.1", port))
    stream.add_udp_reader(udp, max_size=1500)
threading.Thread(target=lambda: (sys.stdin.read(), stream.stop()), daemon=True).start()
kept, samples = deque(maxlen=kept_heaps), 0
for heap in stream:
    (item,) = heap.get_items()
    kept.append(np.frombuffer(item, np.int16))
    samples += len(kept[-1])
print(samples // DATAGRAM_SAMPLES)
