"""`python -m pipeline.control`, as supervisord runs it."""

import argparse
import asyncio

from pipeline.control.commands import HANDLERS
from pipeline.control.run_directory import RunDirectory
from pipeline.control.service import ControlService
from pipeline.runtime.instance import Instance
from pipeline.runtime.process import run_process


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.control", description=__doc__)
    parser.add_argument("--run-dir")
    directory = RunDirectory(Instance(parser.parse_args().run_dir))
    run_process("control", lambda stopping: asyncio.run(ControlService(directory).run(HANDLERS, stopping)))


if __name__ == "__main__":
    main()
