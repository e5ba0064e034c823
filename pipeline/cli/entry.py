"""Runs a program's command line, and turns each failure that a user can mend into one line."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from threading import Event
from typing import NoReturn

import typer

from pipeline.errors import PipelineError
from pipeline.text import printable


def program(help_text: str | None = None, epilog: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help_text,
        epilog=epilog,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def usage_message(error: typer.TyperException, name: str) -> str:
    context = getattr(error, "ctx", None)
    command_path = context.command_path.strip() if context else name
    return f"{' '.join(error.format_message().split())} (see `{f'{command_path} --help'.strip()}`)"


def run_program(app: typer.Typer, name: str, arguments: list[str]) -> NoReturn:
    # numpy would start a BLAS thread for each core. They spin for a while, and none is ever used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Or Python would search all its modules for garbage as it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may hold what the locale cannot show.
    try:
        sys.exit(app(arguments, prog_name=name, standalone_mode=False))
    except PipelineError as error:
        message, exit_code = str(error), 1
    except OSError as error:  # The machine's state, such as a full disk, which any call may meet.
        message, exit_code = f"{error}; check the disk, the working directory and the limits (ulimit)", 1
    except typer.TyperException as error:
        message, exit_code = usage_message(error, name), error.exit_code
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(exit_code)


def run_until_stopped(role: str, work: Callable[[Event], None]) -> None:
    """For a command that serves until a signal sets the event."""
    from pipeline.runtime.process import run_process

    def checked_work(stopping: Event) -> None:
        try:
            work(stopping)
        except PipelineError as error:  # A user's mistake, which the runner would make a log record.
            sys.exit(f"Error: {printable(str(error))}")

    run_process(role, checked_work)
