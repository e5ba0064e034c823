"""Wire formats: bytes in, values out."""
