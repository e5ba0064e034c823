"""The table of commands. The prompt runs these same ones, on one connection."""

from typing import Annotated

import typer

from pipeline.cli.debug import act, observe
from pipeline.cli.debug.demo import demo
from pipeline.cli.debug.options import Host, Port, Yes
from pipeline.cli.entry import program
from pipeline.cli.options import parse_duration
from pipeline.errors import PipelineError

_NEGATIVE_NUMBERS = {"ignore_unknown_options": True}

app = program("Trace, force, break and step a running control loop. With no command, open a prompt.")
for look in (observe.status, observe.tree, observe.signals, observe.monitor, observe.trace, observe.untrace):
    app.command()(look)
app.command(context_settings=_NEGATIVE_NUMBERS)(act.force)
app.command()(act.unforce)
app.command("break", context_settings=_NEGATIVE_NUMBERS)(act.break_when)
for command in (act.unbreak, observe.wait, act.pause, act.step, act.resume, observe.log, demo):
    app.command()(command)


@app.callback(invoke_without_command=True)
def debug(
    context: typer.Context,
    host: Host = None,
    port: Port = None,
    yes: Yes = False,
    reply_timeout: Annotated[
        float,
        typer.Option(metavar="TIME", parser=parse_duration, help="How long the service may take to answer."),
    ] = 5.0,
) -> None:
    from pipeline.cli.debug.sitting import Sitting

    if context.obj:  # This is a line typed at the prompt.
        if (host, port, yes) != (None, None, False) or not context.invoked_subcommand:
            raise PipelineError("begin with a command; `help` lists them")
        return
    context.obj = Sitting(host, port, reply_timeout, is_confirmed=yes)
    context.call_on_close(context.obj.close)
    if not context.invoked_subcommand:
        from pipeline.cli.debug.prompt import run_prompt

        run_prompt(app, context.obj)
