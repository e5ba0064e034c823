"""`streamhub verify`."""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.errors import PipelineError
from pipeline.text import mebibytes, printable


def verify(
    path: Annotated[
        Path,
        typer.Argument(help="A recording, a shot or a history, or a folder of them.", show_default=False),
    ],
) -> None:
    """Check every byte of what is stored in a folder. Exits with 1 if any of it is damaged."""
    import logging

    from pipeline.archive import verification

    logging.getLogger("pipeline.archive").setLevel(logging.ERROR)  # Or each fault would be told twice.
    is_damaged = False
    for archive in verification.archives_in(path):
        try:
            verdict = verification.verify(archive)
        except OSError as error:
            raise PipelineError(printable(f"cannot read {error.filename} ({error.strerror})")) from None
        for line in verdict.damage:
            print(line)
        remarks = [f"{mebibytes(verdict.size_bytes)} read"]
        if verdict.unchecked_bytes:
            remarks.append(f"{mebibytes(verdict.unchecked_bytes)} is of format 1, which has no checksums")
        if verdict.unfinished_runs:
            remarks.append("it is being written, or its recorder was killed")
        outcome = "DAMAGED" if verdict.damage else "no damage found"
        print(printable(f"{archive}: {outcome} ({'; '.join(remarks)})"))
        is_damaged |= bool(verdict.damage)
    if is_damaged:
        raise typer.Exit(1)
