"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES += sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def examples(page, language):
    return [code for marked, code in BLOCK.findall(text_of(page)) if marked == language]


def commands(page):
    """The words of each example of our programs, with no comment, redirection or `&`."""
    lines = "".join(examples(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.search(r"(?:^|bin/)((?:streamhub|udpscope) (?:'[^']*'|[^&|<>])*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]
