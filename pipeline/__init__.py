"""StreamHub Pipeline's public API.

Names load on first use, so that a producer does not pay for importing the store's kernels.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.client.archived import open as open
    from pipeline.client.connect import connect
    from pipeline.client.hub import Hub
    from pipeline.client.trigger import Capture, Trigger
    from pipeline.debug.client import Debugger
    from pipeline.debug.service import DebugService
    from pipeline.errors import PipelineError
    from pipeline.producer.signals import Signal
    from pipeline.producer.streamer import Streamer
    from pipeline.protocol.results import Block, Coverage, Gap, Measurement, Run, Trace

__all__ = [
    "Block",
    "Capture",
    "Coverage",
    "DebugService",
    "Debugger",
    "Gap",
    "Hub",
    "Measurement",
    "PipelineError",
    "Run",
    "Signal",
    "Streamer",
    "Trace",
    "Trigger",
    "connect",
]
"""Without `open`, which would hide the built-in one from a script that imports everything."""

_HOMES = {
    "Block": "protocol.results",
    "Capture": "client.trigger",
    "Coverage": "protocol.results",
    "DebugService": "debug.service",
    "Debugger": "debug.client",
    "Gap": "protocol.results",
    "Hub": "client.hub",
    "Measurement": "protocol.results",
    "PipelineError": "errors",
    "Run": "protocol.results",
    "Signal": "producer.signals",
    "Streamer": "producer.streamer",
    "Trace": "protocol.results",
    "Trigger": "client.trigger",
    "connect": "client.connect",
    "open": "client.archived",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
