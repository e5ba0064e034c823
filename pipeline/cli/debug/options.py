"""The options and arguments that the commands of `streamhub debug` share."""

from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.options import parse_duration
from pipeline.debug.protocol import DEFAULT_PORT

if TYPE_CHECKING:
    from pipeline.cli.debug.sitting import Sitting

Host = Annotated[str | None, typer.Option(help="The debug service's host.  [default: 127.0.0.1]")]
Port = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=65535, help=f"Its command port.  [default: {DEFAULT_PORT}]"),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Act on the plant without asking.")]
Path = Annotated[str, typer.Argument(metavar="PATH", help="A signal's name or alias, or the end of one.")]
Paths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="By default, all.")]
Hold = Annotated[
    float | None,
    typer.Option("--for", metavar="TIME", parser=parse_duration, help="Keep the loop stopped only so long."),
]
Patience = Annotated[
    float | None,
    typer.Option("--timeout", metavar="TIME", parser=parse_duration, help="Fail if it takes longer to stop."),
]


def sitting_of(context: typer.Context, host: str | None, port: int | None) -> "Sitting":
    sitting: Sitting = context.obj
    sitting.aim(host, port)
    return sitting
