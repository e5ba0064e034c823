"""Text for people to read."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name from the network cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.1f} MiB"
