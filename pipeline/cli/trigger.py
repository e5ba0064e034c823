"""`streamhub trigger`: setting and arming triggers, their table, and captures as figures or a file."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pipeline.cli.options import Json, RunDir, Token, Url, connect_to, parse_bits, quantity, time_option
from pipeline.cli.terminal import plain, print_json, show, stack, table
from pipeline.errors import PipelineError
from pipeline.quantities import parse_number, with_unit

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pipeline.client.hub import Hub
    from pipeline.client.trigger import Capture, Trigger
    from pipeline.protocol.results import Measurement
    from pipeline.protocol.triggers import TriggerSettings, TriggerStatus


app = typer.Typer(help="Set, arm and read a running hub's triggers.")

_FLAGS = {
    "window_s": "--window",
    "pre_percent": "--pre",
    "holdoff_s": "--holdoff",
    "longer_s": "--longer",
    "shorter_s": "--shorter",
    "qualifier": "--while",
    "qualifier.above": "--above",
    "qualifier.below": "--below",
    **{name: f"--{name}" for name in ("upper", "hysteresis", "mask", "pattern")},
}

Name = Annotated[str, typer.Option(help="Which trigger.")]
Signals = Annotated[
    list[str] | None, typer.Option("--signal", metavar="KEY", help="Only this one; repeatable.")
]
Output = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the samples as a new numpy .npz file.")
]
NPZ_FORMAT = 1


def _level(text: str) -> Any:
    return typer.Option(metavar="LEVEL", help=text)


def _parse_level(flag: str, text: str | None, unit: str) -> float | None:
    try:
        return None if text is None else parse_number(text, unit)
    except PipelineError as error:
        raise typer.BadParameter(str(error), param_hint=repr(flag)) from None


def _raw_unit(hub: Hub, key: str | None) -> str:
    """Empty if the hub does not know the signal yet."""
    from pipeline.client.keys import resolve_known

    signals = hub.signals()
    counts: dict[str, dict[str, int]] = {signal.source_id: {} for signal in signals}
    for signal in signals:
        counts[signal.source_id][signal.name] = signal.elements
    labels = {signal.source_id: signal.source_label for signal in signals}
    found = resolve_known([key or ""], labels, counts.__getitem__).get(key or "")
    units = {(signal.source_id, signal.name): signal.unit for signal in signals}
    return units[found.source_id, found.name] if found else ""


@app.command("set")
def set_trigger(
    signal: Annotated[str, typer.Argument(metavar="KEY", help="The signal: [SOURCE:]NAME, or NAME[i].")],
    kind: Annotated[
        Literal["edge", "width", "window", "runt", "slope", "dropout", "mask", "start"], typer.Option()
    ] = "edge",
    edge: Annotated[
        Literal["rising", "falling", "both"], typer.Option(help="Or a pulse's first.")
    ] = "rising",
    threshold: Annotated[str, _level("In raw units; the lower, where there are two.")] = "0",
    upper: Annotated[str | None, _level("For window, runt and slope.")] = None,
    hysteresis: Annotated[str, _level("How far back the signal must go between events.")] = "0",
    crossing: Annotated[Literal["enter", "leave"], typer.Option(help="For window.")] = "leave",
    longer: Annotated[float | None, time_option("For width, runt, slope, dropout and start.")] = None,
    shorter: Annotated[float | None, time_option("For width, runt and slope.")] = None,
    mask: Annotated[int | None, typer.Option(metavar="BITS", parser=parse_bits, help="For mask.")] = None,
    pattern: Annotated[
        int | None,
        typer.Option(metavar="BITS", parser=parse_bits, help="What they must be.  [default: ones]"),
    ] = None,
    qualifier: Annotated[
        str | None, typer.Option("--while", metavar="KEY", help="Fire only while this is --above or --below.")
    ] = None,
    above: Annotated[str | None, _level("For --while.")] = None,
    below: Annotated[str | None, _level("For --while.")] = None,
    window: Annotated[float, time_option("The capture's length.")] = 1.0,
    pre: Annotated[
        float,
        typer.Option(metavar="PERCENT", parser=quantity("%"), help="How much of it precedes the event."),
    ] = 20.0,
    mode: Annotated[Literal["normal", "single", "auto"], typer.Option()] = "normal",
    holdoff: Annotated[float, time_option("The least time from one event to the next.")] = 0.2,
    arm: Annotated[bool, typer.Option("--arm", help="Arm it too.")] = False,
    lock: Annotated[bool, typer.Option("--lock", help="Lock it too.")] = False,
    name: Name = "default",
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Replace a trigger's settings, or make a trigger."""
    from pydantic import ValidationError

    from pipeline.protocol.triggers import TriggerSettings
    from pipeline.runtime.validation import explain

    if qualifier is None and (above, below) != (None, None):
        raise PipelineError(
            "--above and --below are the levels of --while KEY; the trigger's own is --threshold"
        )
    fields: dict[str, Any] = {
        "signal": signal,
        "kind": kind,
        "edge": edge,
        "crossing": crossing,
        "mode": mode,
        "mask": mask or 0,
        "pattern": pattern,
        "longer_s": longer,
        "shorter_s": shorter,
        "window_s": window,
        "pre_percent": pre,
        "holdoff_s": holdoff,
    }
    with connect_to(url, token, run_dir) as hub:
        # What 1.5kA stands for depends on the signal's own unit.
        unit = _raw_unit(hub, signal)
        for field, text in {"threshold": threshold, "upper": upper, "hysteresis": hysteresis}.items():
            fields[field] = _parse_level(f"--{field}", text, unit)
        if qualifier is not None:
            unit = _raw_unit(hub, qualifier)
            fields["qualifier"] = {
                "signal": qualifier,
                "above": _parse_level("--above", above, unit),
                "below": _parse_level("--below", below, unit),
            }
        try:
            settings = TriggerSettings.model_validate(fields)
        except ValidationError as error:
            raise PipelineError(f"bad trigger: {explain(error, _FLAGS)}") from None
        trigger = hub.trigger(name).set(**settings.model_dump())
        if arm:
            trigger.arm()
        if lock:
            trigger.lock()
        status = trigger.status()
        keys = (each.signal for each in (status.settings, status.settings.qualifier) if each)
        show(triggers_page([status], {key: _raw_unit(hub, key) for key in keys}))


def _add_plain_command(command: str, summary: str, act: Callable[[Trigger], object]) -> None:
    @app.command(command, help=summary)
    def run(name: Name = "default", url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
        with connect_to(url, token, run_dir) as hub:
            act(hub.trigger(name))
            statuses = [status for status in hub.triggers() if status.name == name]
            if statuses:
                show(triggers_page(statuses))


_add_plain_command("arm", "Watch the samples that arrive from now on.", lambda trigger: trigger.arm())
_add_plain_command("disarm", "Stop watching, and drop captures under way.", lambda trigger: trigger.disarm())
_add_plain_command("force", "Capture around the newest sample.", lambda trigger: trigger.force())
_add_plain_command("stop", "Keep the next capture, rather than rearm.", lambda trigger: trigger.stop())
_add_plain_command("resume", "Rearm after each capture again.", lambda trigger: trigger.stop(False))
_add_plain_command("lock", "Refuse every change but arming.", lambda trigger: trigger.lock())
_add_plain_command("unlock", "Accept changes again.", lambda trigger: trigger.lock(False))
_add_plain_command("remove", "Forget a trigger and its capture.", lambda trigger: trigger.remove())


@app.command("list")
def list_triggers(json: Json = False, url: Url = None, token: Token = None, run_dir: RunDir = None) -> None:
    """Show each trigger's settings and state."""
    with connect_to(url, token, run_dir) as hub:
        statuses = hub.triggers()
    if json:
        print_json([status.model_dump() for status in statuses])
    else:
        show(triggers_page(statuses))


@app.command()
def wait(
    arm: Annotated[
        bool, typer.Option("--arm", help="Arm first, with no moment in which to miss it.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Force a capture first.")] = False,
    timeout: Annotated[float | None, time_option("Fail after this long.")] = None,
    signals: Signals = None,
    output: Output = None,
    json: Json = False,
    name: Name = "default",
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Wait for the next capture, and measure its signals."""
    _check_free(output)
    with connect_to(url, token, run_dir) as hub:
        trigger = hub.trigger(name)
        trigger.status()  # So that a misspelt name is refused now, and not waited on for ever.
        if arm:
            trigger.arm()
        if force:
            trigger.force()
        try:
            capture = trigger.wait(timeout, signals)
        except TimeoutError as error:
            raise PipelineError(str(error)) from None
        _show_capture(hub, capture, output, as_json=json)


@app.command()
def last(
    signals: Signals = None,
    output: Output = None,
    json: Json = False,
    name: Name = "default",
    url: Url = None,
    token: Token = None,
    run_dir: RunDir = None,
) -> None:
    """Measure the signals of the capture that the hub holds."""
    _check_free(output)
    with connect_to(url, token, run_dir) as hub:
        capture = hub.trigger(name).last(signals)
        if capture is None:
            raise PipelineError(f"trigger {name!r} has no capture yet; see `streamhub trigger wait`")
        _show_capture(hub, capture, output, as_json=json)


def triggers_page(
    statuses: Sequence[TriggerStatus], units: Mapping[str, str] | None = None
) -> RenderableType:
    """`units` are those of the levels, by key."""
    rows = (
        [
            status.name,
            _trigger_state(status),
            status.settings.mode,
            _event_text(status.settings, units or {}),
            f"{status.settings.window_s:g} s",
            f"{status.settings.pre_percent:g} %",
            f"{status.capture_count:,}",
        ]
        for status in statuses
    )
    notes = (plain(f"{status.name}: {note}", "yellow") for status in statuses for note in status.notes)
    return stack(table(("Trigger", "State", "Mode", "Event"), ("Window", "Pre", "Captures"), rows), *notes)


def _trigger_state(status: TriggerStatus) -> str:
    is_filling = status.state == "armed" and status.buffer_fill < 1
    marks = {
        f"filling {status.buffer_fill:.0%}": is_filling,
        "stopped": status.stopped,
        "locked": status.locked,
    }
    return ", ".join([status.state, *(mark for mark, applies in marks.items() if applies)])


def _event_text(settings: TriggerSettings, units: Mapping[str, str]) -> str:
    def level(value: float, key: str = settings.signal) -> str:
        return with_unit(f"{value:g}", units.get(key, ""))

    if not settings.signal:
        return "none set"
    levels = f"{settings.threshold:g} to {level(settings.upper_level)}"
    pattern = settings.mask if settings.pattern is None else settings.pattern
    words = [
        settings.signal,
        {
            "window": f"{settings.crossing}s {levels}",
            "runt": f"runt, {settings.edge}, {levels}",
            "slope": f"slope, {settings.edge}, {levels}",
            "mask": f"& {settings.mask:#x} = {pattern:#x}, {settings.edge}",
            "start": "starts",
        }.get(settings.kind, f"{settings.kind}, {settings.edge}, at {level(settings.threshold)}"),
        f">= {settings.longer_s:g} s" if settings.longer_s else "",
        f"<= {settings.shorter_s:g} s" if settings.shorter_s else "",
    ]
    qualifier = settings.qualifier
    if qualifier:
        words += [
            f"while {qualifier.signal}",
            "" if qualifier.above is None else f"> {level(qualifier.above, qualifier.signal)}",
            "" if qualifier.below is None else f"< {level(qualifier.below, qualifier.signal)}",
        ]
    return " ".join(filter(None, words))


def _check_free(output: Path | None) -> None:
    """Before the wait, since the event may not come twice."""
    if output and os.path.lexists(output):
        raise PipelineError(f"{output} exists already; choose another --output")
    if output and not os.access(output.parent, os.W_OK | os.X_OK):
        raise PipelineError(f"cannot write in {output.parent}; choose another --output")


def _show_capture(hub: Hub, capture: Capture, output: Path | None, *, as_json: bool) -> None:
    if output:
        _save_capture(capture, output)
    measured = {key: _measured(hub, capture, key) for key in capture}
    if as_json:
        fields = ("number", "cause", "time_ns", "start_ns", "stop_ns", "summaries_only")
        print_json(
            {name: getattr(capture, name) for name in fields}
            | {"missing": [span.model_dump() for span in capture.missing]}
            | {"signals": {key: _finite_or_none(each) for key, each in measured.items()}}
        )
    else:
        show(_capture_page(capture, measured))


def _measured(hub: Hub, capture: Capture, key: str) -> Measurement:
    """A slow signal's trace may be its last value from before the window."""
    start_ns = min([capture.start_ns, *capture[key].time_ns[:1].tolist()])
    return hub.measure(capture.hub_keys[key], start_ns, capture.stop_ns)


def _finite_or_none(measurement: Measurement) -> dict[str, Any]:
    fields = asdict(measurement)
    return {name: value if name == "gaps" or math.isfinite(value) else None for name, value in fields.items()}


def _capture_page(capture: Capture, measured: dict[str, Measurement]) -> RenderableType:
    from pipeline.protocol.triggers import lacks_of

    def span(start_ns: int, stop_ns: int) -> str:
        return f"{(start_ns - capture.time_ns) / 1e9:+g} to {(stop_ns - capture.time_ns) / 1e9:+g} s"

    when = datetime.fromtimestamp(capture.time_ns / 1e9).astimezone().isoformat(" ")
    rows = (
        [key, f"{m.count:,}", *(f"{figure:.6g}" for figure in (m.minimum, m.maximum, m.mean, m.rms))]
        for key, m in measured.items()
    )
    warnings = []
    for lack in lacks_of(capture.missing):
        where = f"{lack.subject(lack.source_id)} lacks {span(lack.start_ns, lack.stop_ns)}: {lack.cause}"
        amount = f" ({lack.lacking_ns / 1e9:.3g} s in all, {lack.samples:,} samples)"
        warnings.append(where + amount * (lack.samples > 0))
    warnings += [f"{source_id} is held only as summaries" for source_id in capture.summaries_only]
    return stack(
        f"Capture {capture.number} ({capture.cause}) at {when}, {span(capture.start_ns, capture.stop_ns)}",
        table(("Signal",), ("Samples", "Min", "Max", "Mean", "RMS"), rows),
        *(plain(warning, "yellow") for warning in warnings),
    )


def _save_capture(capture: Capture, output: Path) -> None:
    from urllib.parse import quote

    import numpy as np

    arrays: dict[str, Any] = {"format": NPZ_FORMAT, "time_ns": capture.time_ns}
    for key, trace in capture.items():
        name = quote(key, safe=":[] ")  # It becomes a path in the archive.
        arrays[f"{name}.time_ns"], arrays[f"{name}.values"] = trace.time_ns, trace.values
        gaps_ns = [(gap.start_ns, gap.stop_ns) for gap in trace.gaps]
        arrays[f"{name}.gaps_ns"] = np.array(gaps_ns, np.int64).reshape(-1, 2)
        arrays[f"{name}.resolution_ns"] = trace.resolution_ns
    with output.open("xb") as file:
        np.savez(file, **arrays)
