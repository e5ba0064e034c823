"""What the manual and the systemd unit tell an operator, in a form that can be run."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).parents[2]


def shell_lines(page: str) -> list[str]:
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return "".join(blocks).splitlines()


def moved(text: str, places: Mapping[str, object]) -> str:
    """With each of the manual's paths replaced by the one that stands for it."""
    pattern = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    return re.sub(pattern, lambda match: str(places[match[0]]), text)


def deployment_line(words: str, places: Mapping[str, object]) -> str:
    """The one command of the pages on servers that has these words, for the user who runs it."""
    lines = shell_lines("server.md") + shell_lines("reference/deployment.md")
    (line,) = (line for line in lines if words in line)
    return moved(line.removeprefix("sudo -u streamhub "), places)


class Unit:
    def __init__(self, file: Path, places: Mapping[str, object]) -> None:
        self.text = moved(file.read_text(), places)
        values = defaultdict(list)
        for key, value in re.findall(r"^(\w+)=(.*)", self.text, re.MULTILINE):
            values[key].append(value)
        self.preparations = list(map(shlex.split, values["ExecStartPre"]))
        (self.start,) = map(shlex.split, values["ExecStart"])
        (self.working_directory,) = values["WorkingDirectory"]
        self.environment = dict(value.split("=", 1) for value in values["Environment"])
