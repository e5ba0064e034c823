"""The `streamhub` command. Each subcommand imports what it needs when it runs, so that help is quick."""

import io
import sys

import typer

from pipeline.cli import source, trigger
from pipeline.cli.demo import demo
from pipeline.cli.down import down
from pipeline.cli.dump import dump
from pipeline.cli.gateway import gateway
from pipeline.cli.simulate import simulate
from pipeline.cli.status import status
from pipeline.cli.up import up
from pipeline.cli.view import view
from pipeline.errors import PipelineError
from pipeline.text import printable

app = typer.Typer(
    help="A live oscilloscope and recorder for MARTe2 real-time applications.",
    epilog="As with StreamHub, `streamhub -cfg FILE -port N -maxPoints N` starts a hub.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (up, demo, view, status, down, gateway, simulate, dump):
    app.command()(command)
app.add_typer(source.app, name="source")
app.add_typer(trigger.app, name="trigger")


def _with_command(arguments: list[str]) -> list[str]:
    """StreamHub has flags but no commands, and `streamhub -cfg FILE` must go on working."""
    if not arguments:
        return ["--help"]
    is_flag = arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")
    return ["up", *arguments] if is_flag else arguments


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may hold what the locale cannot show.
    try:
        sys.exit(app(_with_command(sys.argv[1:]), prog_name="streamhub", standalone_mode=False))
    except PipelineError as error:
        message, exit_code = str(error), 1
    except OSError as error:  # The machine's state, such as a full disk, which any call may meet.
        message, exit_code = f"{error}; check the disk, the working directory and the limits (ulimit)", 1
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command_path = context.command_path if context else "streamhub"
        message = f"{' '.join(error.format_message().split())} (see `{command_path} --help`)"
        exit_code = error.exit_code
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)
