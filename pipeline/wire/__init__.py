"""Wire and file formats: bytes in, values out, with no socket and no clock.

UDPS, raw UDP, StreamHub's frames, FileWriter's files and the MARTe2 configuration language. It may import
only `errors`, `text` and `quantities`.
"""
