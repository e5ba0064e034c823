"""The flags that make sources of a MARTe2 application's stock UDPSenders."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import typer

from pipeline.cli.options import SOURCE_FLAGS
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.protocol.source_settings import SourceSettings

MarteCfg = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE", readable=False, help="Listen to this application's stock UDPSenders. May be repeated."
    ),
]
Senders = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Only this UDPSender. May be repeated.  [default: all]"),
]
Listen = Annotated[
    str | None,
    typer.Option(
        metavar="[ADDRESS][:PORT]",
        help="Where its datagrams arrive; 0.0.0.0 for any address.  [default: loopback, at its Port]",
    ),
]
TimeSignal = Annotated[
    str | None, typer.Option(metavar="NAME", help="Its time; '' to go by arrival.  [default: Time]")
]
TimeUnit = Annotated[
    Literal["ns", "us", "ms", "s"] | None, typer.Option(help="What its time counts.  [default: us]")
]
CounterSignal = Annotated[
    str | None, typer.Option(metavar="NAME", help="Its cycle counter; '' for none.  [default: Counter]")
]

_FLAGS = {"addr": "--listen", **SOURCE_FLAGS}


class MarteFlags(NamedTuple):
    marte_cfg: list[Path] | None
    sender: list[str] | None
    listen: str | None
    time_signal: str | None
    time_unit: str | None
    counter_signal: str | None

    def sources(self, taken_labels: Collection[str] = (), **options: Any) -> list[SourceSettings]:
        """`options` are other fields of SourceSettings, or None."""
        from pipeline.protocol.marte_sources import marte_sources

        if not self.marte_cfg:
            if given := [name for name, value in self._asdict().items() if value not in (None, [])]:
                raise PipelineError(f"--{given[0].replace('_', '-')} needs --marte-cfg FILE")
            return []
        options |= {name: getattr(self, name) for name in ("time_signal", "time_unit", "counter_signal")}
        return marte_sources(
            self.marte_cfg,
            {name: value for name, value in options.items() if value is not None},
            senders=self.sender or (),
            listen=self.listen or "",
            taken_labels=taken_labels,
            names=_FLAGS,
        )
