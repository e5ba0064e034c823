"""A hub's recorder process. supervisord runs it."""

import argparse
from functools import partial

from pipeline.recorder.service import serve
from pipeline.runtime.instance import Instance
from pipeline.runtime.process import keep_heap_trimmed, run_process


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pipeline.recorder", description=__doc__)
    parser.add_argument("--run-dir", required=True)
    keep_heap_trimmed()
    run_process("recorder", partial(serve, Instance(parser.parse_args().run_dir)))


if __name__ == "__main__":
    main()
