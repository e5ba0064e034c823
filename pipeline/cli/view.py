"""`streamhub view`."""

import os
from importlib.util import find_spec
from typing import Annotated

import typer

from pipeline.cli.options import RunDir
from pipeline.errors import PipelineError

Url = Annotated[
    str | None,
    typer.Argument(metavar="[ws://HOST:PORT]", help="A hub on another machine.", show_default=False),
]


def view(url: Url = None, run_dir: RunDir = None) -> None:
    """Open a window on a running hub's signals."""
    if url is not None and "://" not in url:
        raise PipelineError(f"{url!r} is not a hub's address, such as ws://127.0.0.1:8090")
    if url and run_dir:
        raise PipelineError("give an address or --run-dir, not both")
    if not (find_spec("PyQt6") and find_spec("vispy")):
        raise PipelineError("the viewer is not installed; run: pip install 'streamhub-pipeline[viewer]'")
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise PipelineError("there is no display; run this on a desktop or through `ssh -X`")

    from pipeline.client.connect import connect

    with connect(url or run_dir) as hub:
        try:
            from pipeline.viewer.app import run
        except (ImportError, OSError) as error:
            remedy = "docs/viewer.md lists the system packages that it needs"
            raise PipelineError(f"the viewer cannot load ({error}); {remedy}") from None
        run(hub)
