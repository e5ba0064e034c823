"""Installs the last commit in each way that docs/server.md shows, and runs a hub from each.

    python -m tests.deploy.installations /usr/bin/python3.11 /opt/python3.13/bin/python3

Everything happens outside the checkout, as `nobody` if root starts it, so that user must be able to
run the interpreters. It needs git, make, a package index, and `deploy/system-packages.sh viewer tests`.
"""

import argparse
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

from tests.deploy.manual import ROOT, Unit, deployment_line
from tests.support.desktop import environment, find_window, x_server
from tests.support.hub import free_port, leftovers
from tests.support.waiting import wait_until

START_TIMEOUT_S = 1800
"""A first start compiles the kernels."""
OFFLINE = ("unshare", "--map-current-user", "--net")


class User:
    """One who is not root, with a new home. Its installations share one kernel cache, as anyone's do."""

    def __init__(self, home: Path, cache: Path | None) -> None:
        self.home = home
        self._identity = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        ours = ("PYTHON", "XDG_", "STREAMHUB_", "NUMBA_", "VIRTUAL_ENV")
        self.variables = {name: value for name, value in environment().items() if not name.startswith(ours)}
        self.variables |= {"HOME": str(home), "PATH": os.defpath}
        self.give(home)
        if cache:
            if not cache.exists():
                cache.mkdir(parents=True)
                self.give(cache)
            self.variables["XDG_CACHE_HOME"] = str(cache)

    def give(self, folder: Path) -> None:
        if self._identity:
            subprocess.run(["chown", "-hR", "{user}:{group}".format(**self._identity), folder], check=True)

    def start(self, *command: object, cwd: object = None, output=subprocess.PIPE, **variables: str):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=cwd or self.home,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
            **self._identity,
        )

    def run(self, *command: object, status: int = 0, **options) -> str:
        with self.start(*command, **options) as process:
            output = process.communicate()[0]
        assert process.returncode == status, f"{command} gave {process.returncode}:\n{output}"
        return output


class Installation:
    def __init__(self, user: User, python: Path, clone: Path, name: str) -> None:
        self.user, self.clone, self.work = user, clone, user.home / name
        self.prefix, self.run_dir, self.port = self.work / "environment", self.work / "run", free_port()
        self.streamhub = self.prefix / "bin/streamhub"
        self.places = {
            "python3 -m": f"{python} -m",
            "/opt/streamhub": self.prefix,
            "/srv/git/streamhub-pipeline": clone,
            "/etc/streamhub": self.work,
            "/var/lib/streamhub": self.work,
            "/run/streamhub": self.run_dir,
        }
        user.run("mkdir", self.work)
        self._follow("-m venv")

    def from_wheel(self) -> None:
        """With no extra, and so with no Qt."""
        self._follow("*.whl", cwd=self.clone / "dist/bundle")
        assert not re.search(
            "qt|vispy", self.user.run(self.prefix / "bin/pip", "list", "--format=freeze").lower()
        )
        with self._read_only(), self._demo() as log:
            wait_until(lambda: "Updates/s" in log.read_text(), 120, poll_s=0.5)
            self._use_demo()
            assert "the viewer is not installed" in self._command("view", status=1)

    def from_git(self) -> None:
        """With the viewer, whose window has to open."""
        self._follow("git+file:")
        with self._read_only(), x_server() as display, self._demo(DISPLAY=display) as log:
            self._use_demo()
            viewer = wait_until(self._viewer, 120, poll_s=0.5)
            find_window(display, viewer.pid, "StreamHub")
            assert "No window" not in log.read_text()

    def from_bundle(self) -> None:
        """With no network. It runs the demo, and then the commands of the unit that it installed."""
        # pip's own settings may name folders of wheels, which would make up for one that the bundle lacks.
        hidden = {name: "" for name in self.user.variables if name.startswith("PIP_")}
        options = hidden | {"PIP_CONFIG_FILE": os.devnull}
        self._follow("--no-index", *OFFLINE, cwd=self.clone / "dist", **options)
        unit = Unit(self.prefix / "share/streamhub/streamhub.service", self.places)
        (self.work / "hub.cfg").write_text(f"Hub = {{ WSPort = {self.port} }}")
        with self._read_only():
            with self._demo():
                self._use_demo("h5")
            options = unit.environment | {"cwd": unit.working_directory}
            for command in unit.preparations:
                self.user.run(*command, **options)
            with self._hub(*unit.start, **options):
                assert "RUNNING" in self._follow("streamhub status")

    def _follow(self, words: str, *prefix: str, **options) -> str:
        return self.user.run(*prefix, "sh", "-c", deployment_line(words, self.places), **options)

    def _command(self, *arguments: object, **options) -> str:
        return self.user.run(self.streamhub, *arguments, STREAMHUB_RUN_DIR=str(self.run_dir), **options)

    @contextmanager
    def _read_only(self) -> Iterator[None]:
        self.user.run(self.prefix / "bin/pip", "check")
        self.user.run("chmod", "-R", "a-w", self.prefix)
        try:
            assert self.user.run("find", self.prefix, "-writable", "-not", "-type", "l") == ""
            yield
        finally:
            self.user.run("chmod", "-R", "u+w", self.prefix)

    def _demo(self, **variables: str):
        arguments = f"--port={self.port}", f"--run-dir={self.run_dir}", "--memory=256M"
        return self._hub(self.streamhub, "demo", *arguments, **variables)

    @contextmanager
    def _hub(self, *command: object, **options) -> Iterator[Path]:
        """Gives the file that has its output. It must serve the page, and stop cleanly at a SIGTERM."""
        log = self.work / "output"
        with log.open("w") as output, self.user.start(*command, output=output, **options) as self._process:
            try:
                wait_until(
                    lambda: self._process.poll() is not None or self._is_healthy(), START_TIMEOUT_S, poll_s=1
                )
                assert self._process.poll() is None, "the hub did not start"
                assert psutil.Process(self._process.pid).uids().effective != 0
                self._check_page()
                yield log
            except BaseException:
                for path in (log, *self.run_dir.glob("*.log")):
                    print(f"--- {path.name}\n{path.read_text()[-2000:]}", file=sys.stderr)
                raise
            finally:
                self._process.terminate()
        ending = self._process.returncode, leftovers(self.run_dir)
        assert ending == (0, []), f"it ended with {ending}:\n{log.read_text()[-2000:]}"
        assert not [path for path in (log, *self.run_dir.glob("*.log")) if "Traceback" in path.read_text()]

    def _get(self, path: object) -> bytes:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{self.port}/{path}", timeout=60) as reply:
            return reply.read()

    def _is_healthy(self) -> bool:
        try:
            return json.loads(self._get("healthz"))["status"] == "ok"
        except OSError:
            return False

    def _check_page(self) -> None:
        page = self.clone / "pipeline/gateway/web"
        assert self._get("") == (page / "index.html").read_bytes()
        for path in (*page.rglob("*.js"), *page.rglob("*.css"), *page.rglob("*.svg")):
            assert self._get(path.relative_to(page)) == path.read_bytes(), path

    def _use_demo(self, extension: str = "parquet") -> None:
        """Samples go from both simulators, through the rings and the recorder, into a file."""
        wait_until(lambda: json.loads(self._get("healthz"))["sources"].get("connected") == 2, 300, poll_s=1)
        recording, file = self.work / "recording", self.work / f"samples.{extension}"
        self._command("record", "start", recording, "--signal=Ip", "--duration=2", "--wait")
        self._command("export", recording, "-o", file)
        assert file.stat().st_size > 8000

    def _viewer(self) -> psutil.Process | None:
        return next(
            (each for each in psutil.Process(self._process.pid).children() if "view" in each.cmdline()), None
        )


WAYS = {"wheel": Installation.from_wheel, "git": Installation.from_git, "bundle": Installation.from_bundle}


def try_python(python: Path, ways: list[str], cache: Path | None) -> bool:
    """A way that fails does not stop the others, since the compiling would have been for nothing."""
    all_work = True
    with tempfile.TemporaryDirectory(prefix="streamhub-installations-") as home:
        clone = Path(home, "clone")
        subprocess.run(["git", "clone", "--quiet", "--no-local", ROOT, clone], check=True)
        assert not (clone / ".git/shallow").exists(), "pip would make git fork without end; unshallow first"
        user = User(Path(home), cache)
        version = user.run(python, "--version").strip()
        commit = user.run("git", "rev-parse", "--short", "HEAD", cwd=clone).strip()
        user.run("make", "bundle", f"PYTHON={python}", cwd=clone)
        for way in ways:
            started_s, verdict = time.monotonic(), "ok"
            try:
                WAYS[way](Installation(user, python, clone, way))
            except Exception:
                traceback.print_exc()
                all_work, verdict = False, "FAILED"
            print(
                f"{commit}, {version}, {way}: {verdict} in {time.monotonic() - started_s:.0f} s", flush=True
            )
    return all_work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    parser.add_argument("--way", choices=WAYS, action="append", help="only this one; may be repeated")
    parser.add_argument("--cache", type=Path, help="a new folder, to keep kernels and downloads between runs")
    arguments = parser.parse_args()
    pythons = [shutil.which(name) or parser.error(f"{name} is no program") for name in arguments.pythons]
    ways, cache = arguments.way or list(WAYS), arguments.cache and arguments.cache.absolute()
    verdicts = [try_python(Path(python).absolute(), ways, cache) for python in pythons]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
