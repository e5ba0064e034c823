"""The flags that describe a source: one for each setting, and those that read a MARTe2 application's cfg."""

from __future__ import annotations

import inspect
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import typer
from typer.core import TyperCommand

from pipeline.cli.options import parse_duration, path_option
from pipeline.errors import PipelineError

if TYPE_CHECKING:
    from pipeline.protocol.source_settings import SourceSettings


class SettingsCommand(TyperCommand):
    """A command that has the flags which `SourceSettings` declares. It gets their values in `context.obj`.

    The flags are added only when this command is chosen, so that no other has to import the settings.
    """

    fields: ClassVar[Collection[str] | None] = None
    """Those that it takes, or None for all."""
    flags_come_last: ClassVar[bool] = False
    """In the help. Otherwise they follow the first argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self._flags = _make_flags([name for name in _flag_names() if name in (self.fields or [name])])
        place = len(self.params) if self.flags_come_last else 1
        self.params[place:place] = self._flags
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = {flag.name: ctx.params.pop(flag.name) for flag in self._flags}
        return super().invoke(ctx)


def _flag_names() -> dict[str, str]:
    """By field, for each setting that has a flag."""
    from pipeline.protocol.source_settings import SOURCE_SETTINGS

    return {name: setting.flag for name, setting in SOURCE_SETTINGS.items() if setting.help}


def _make_flags(fields: list[str]) -> list[Any]:
    """typer makes flags only of a function's parameters, so it is given a function that has these."""
    from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings

    parameters = []
    for name in fields:
        setting, annotation = SOURCE_SETTINGS[name], SourceSettings.model_fields[name].annotation
        parser = parse_duration if setting.metavar == "TIME" else None
        option = typer.Option(None, setting.flag, metavar=setting.metavar, help=setting.help, parser=parser)
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option, annotation=annotation)
        )

    def command() -> None: ...

    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return typer.main.get_command(app).params


def parse_source(text: str, **options: Any) -> SourceSettings:
    """`[LABEL=]HOST[:PORT]`, with any other field of SourceSettings that is not None."""
    from pydantic import ValidationError

    from pipeline.protocol.source_settings import SourceSettings
    from pipeline.runtime.validation import explain

    label, _, addr = text.rpartition("=")
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return SourceSettings.model_validate({"label": label, "addr": addr} | given)
    except ValidationError as error:
        names = {"addr": "address"} | {name: flag for name, flag in _flag_names().items() if name in given}
        raise PipelineError(f"bad source {explain(error, names)}") from None


class MarteFlags(NamedTuple):
    """`--marte-cfg` and the flags that go with it. A command takes them all with `shared_options`."""

    marte_cfg: Annotated[
        list[Path] | None,
        path_option("FILE", "Listen to this application's stock UDPSenders. May be repeated."),
    ] = None
    sender: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this UDPSender. May be repeated.  [default: all]"),
    ] = None
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="[ADDRESS][:PORT]",
            help="Where its datagrams arrive; 0.0.0.0 for any address.  [default: loopback, at its Port]",
        ),
    ] = None
    time_signal: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its time; '' to go by arrival.  [default: Time]")
    ] = None
    time_unit: Annotated[
        Literal["ns", "us", "ms", "s"] | None, typer.Option(help="What its time counts.  [default: us]")
    ] = None
    counter_signal: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its cycle counter; '' for none.  [default: Counter]")
    ] = None

    def sources(self, taken_labels: Collection[str] = (), **options: Any) -> list[SourceSettings]:
        """One for each chosen UDPSender. `options` are other fields of SourceSettings, or None."""
        from pipeline.protocol.marte_sources import marte_sources

        if not self.marte_cfg:
            given = [name for name, value in self._asdict().items() if value not in (None, [])]
            if given:
                raise PipelineError(f"--{given[0].replace('_', '-')} needs --marte-cfg FILE")
            return []
        options |= {name: getattr(self, name) for name in ("time_signal", "time_unit", "counter_signal")}
        return marte_sources(
            self.marte_cfg,
            {name: value for name, value in options.items() if value is not None},
            senders=self.sender or (),
            listen=self.listen or "",
            taken_labels=taken_labels,
            names={"addr": "--listen", **_flag_names()},
        )


def named_sources(addresses: list[str] | None, marte: MarteFlags) -> list[SourceSettings] | None:
    """Those of `--source`, then those of `--marte-cfg`. None if the flags name none."""
    sources = [parse_source(text) for text in addresses or ()]
    sources += marte.sources([each.label for each in sources])
    return sources or None
