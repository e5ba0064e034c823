"""`streamhub source add|remove|list|save|reload`."""

import os
import sys
import uuid
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import Json, RunDir, shared_options
from pipeline.cli.source_options import MarteFlags, SettingsCommand, parse_source
from pipeline.cli.status import sources_page
from pipeline.cli.terminal import print_json, show
from pipeline.errors import PipelineError
from pipeline.text import printable, warn

if TYPE_CHECKING:
    from pipeline.protocol.schema import Message
    from pipeline.runtime.instance import Instance

MAX_NAMED_SIGNALS = 8

app = typer.Typer(help="Add, remove, list, save or reload a running hub's sources.")


@app.command(cls=SettingsCommand)
@shared_options("marte", MarteFlags)
def add(
    *,
    context: typer.Context,
    address: Annotated[
        str | None, typer.Argument(metavar="[LABEL=]HOST:PORT", help="The UDPS producer.")
    ] = None,
    marte: MarteFlags,
    run_dir: RunDir = None,
) -> None:
    """Start receiving a stream, or an application's stock UDPSenders, and print each id."""
    from pipeline.bus.client import request
    from pipeline.cli.foreground import wait_for_listeners, warn_if_deaf
    from pipeline.control.status import find_hub
    from pipeline.protocol.messages import Added, AddSource, GetState, HubState

    if (address is None) == (not marte.marte_cfg):
        raise PipelineError("give either a UDPS producer's HOST:PORT, or --marte-cfg FILE")
    options = context.obj
    sources = marte.sources(**options) or [parse_source(address or "", **options)]
    if options["label"] and len(sources) > 1:
        raise PipelineError("--label names one source; choose its UDPSender with --sender")
    hub = find_hub(run_dir)
    if marte.marte_cfg:
        taken = [source.settings.label for source in request(hub, GetState(), HubState).sources]
        sources = marte.sources(taken, **options)
    for settings in sources:
        print(request(hub, AddSource(settings=settings, request_id=uuid.uuid4().hex), Added).id)
        warn_if_deaf(settings)
    if marte.marte_cfg:
        wait_for_listeners(hub)


@app.command()
def remove(source: Annotated[str, typer.Argument(help="Its id or label.")], run_dir: RunDir = None) -> None:
    """Stop receiving a stream, and free its rings."""
    from pipeline.bus.client import request
    from pipeline.control.status import find_hub
    from pipeline.protocol.messages import Done, RemoveSource

    name = source.encode(errors="replace").decode()  # Arguments need not be valid UTF-8; messages must.
    request(find_hub(run_dir), RemoveSource(source=name, request_id=uuid.uuid4().hex), Done)


@app.command("list")
def list_sources(json: Json = False, run_dir: RunDir = None) -> None:
    """Show each source's state, rates and losses."""
    from pipeline.control.status import find_hub, read_status

    hub = read_status(find_hub(run_dir))
    if json:
        print_json([source.model_dump() for source in hub.sources])
    else:
        show(sources_page(hub))


@app.command()
def save(run_dir: RunDir = None) -> None:
    """Write the added sources and the calibration to SourcesFile, for the next start."""
    from pipeline.protocol.messages import SaveSources

    print(f"Saved {_use_sources_file(SaveSources(), run_dir)}")


@app.command()
def reload(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Replace unsaved calibration unasked.")] = False,
    run_dir: RunDir = None,
) -> None:
    """Add the sources that SourcesFile has and the hub lacks, and take its calibration."""
    from pipeline.bus.client import request
    from pipeline.control.status import find_hub
    from pipeline.protocol.messages import GetState, HubState, ReloadConfig

    hub = find_hub(run_dir)
    if not yes and _is_typed():
        _confirm_reload(hub)
    before = request(hub, GetState(), HubState).calibration
    print(f"Reloaded {_use_sources_file(ReloadConfig(), run_dir)}")
    after = set(request(hub, GetState(), HubState).calibration)
    for entry in before:
        if entry not in after:  # With its values, so that it can be put back.
            values = f"scale {entry.scale}, offset {entry.offset}" + f", unit {entry.unit}" * bool(entry.unit)
            warn(f"replaced the calibration of {entry.source}:{entry.signal} ({values})")


def _is_typed() -> bool:
    """A script may have a terminal too, but only a shell's prompt gives a command its own process group."""
    return bool(sys.stdin and sys.stdin.isatty()) and os.getpgrp() == os.getpid()


def _confirm_reload(hub: "Instance") -> None:
    from pipeline.bus.client import COMMAND_TIMEOUT_S, Subscriber
    from pipeline.protocol.messages import Unsaved

    with closing(Subscriber(hub, Unsaved)) as subscriber:
        heard = subscriber.receive(COMMAND_TIMEOUT_S)
    if not heard:
        raise PipelineError("the hub does not say what is unsaved; see `streamhub status`, or add --yes")
    unsaved = heard[0]
    assert isinstance(unsaved, Unsaved)
    if unsaved.calibration_count:
        names = [":".join(each) for each in unsaved.calibration[:MAX_NAMED_SIGNALS]]
        more = unsaved.calibration_count - len(names)
        signals = printable(", ".join(names)) + f" and {more:,} more" * bool(more)
        question = f"The calibration of {signals} differs from the file's. Replace it, for everyone? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise PipelineError("not confirmed, so nothing was changed")


def _use_sources_file(command: "Message", run_dir: Path | None) -> str:
    """Returns the file's path."""
    from pipeline.bus.client import request
    from pipeline.control.status import find_hub
    from pipeline.protocol.messages import FileOutcome

    outcome = request(find_hub(run_dir), command, FileOutcome)
    if outcome.error:
        raise PipelineError(outcome.error)
    return printable(outcome.path)
