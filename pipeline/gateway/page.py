"""The files of the browser page. A request only picks from this table, and never names a path."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("web")
_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",  # Another site could lay its own buttons over ours.
    "require-trusted-types-for 'script'",  # With the next, the browser refuses to read any text as markup.
    "trusted-types 'none'",
)
HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Referrer-Policy": "no-referrer"}


class PageFile(NamedTuple):
    content_type: str
    body: bytes


@cache
def files() -> dict[str, PageFile]:
    """By the path of a URL. They are read together, so an upgrade on disk cannot mix two releases."""
    table = {
        f"/{path.relative_to(FOLDER).as_posix()}": PageFile(_CONTENT_TYPES[path.suffix], path.read_bytes())
        for path in FOLDER.rglob("*")
        if path.suffix in _CONTENT_TYPES
    }
    return {"/": table["/index.html"], **table}
