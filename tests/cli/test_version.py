import tomllib

from tests.store.forker import ROOT
from tests.support.hub import streamhub


def test_it_is_the_packages_own():
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    result = streamhub("--version")
    assert (result.returncode, result.stdout) == (0, f"StreamHub Pipeline {release}\n")
