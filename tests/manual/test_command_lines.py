"""Each command line of the manual is one that its program takes. Some name real hosts, so none is run."""

import pytest
import typer

from pipeline.cli import main, udpscope
from tests.manual.pages import PAGES, commands

PROGRAMS = {"streamhub": main.app, "udpscope": udpscope.app}
STAND_INS = {"N": "44500"}
LINES = {" ".join(words): words for page in PAGES for words in commands(page)}


def parse(program, *arguments):
    """The command that would be run."""
    command, context = typer.main.get_command(PROGRAMS[program]), None
    arguments = main.with_command(list(arguments)) if program == "streamhub" else list(arguments)
    while hasattr(command, "commands"):
        # A group's own options come before the name of its command.
        place = next((k for k, word in enumerate(arguments) if word in command.commands), None)
        if place is None:
            break
        context = command.make_context(program, arguments[: place + 1], context)
        command, arguments = command.commands[arguments[place]], arguments[place + 1 :]
    command.make_context(program, arguments, context)
    return command


@pytest.mark.parametrize("line", LINES)
def test_a_command_line_parses(line):
    command = parse(*(STAND_INS.get(word, word) for word in LINES[line]))
    assert not hasattr(command, "commands") or command.invoke_without_command


def test_a_wrong_flag_would_be_noticed():
    with pytest.raises(typer.TyperException):
        parse("streamhub", "record", "start", "run", "--lasting", "5")
