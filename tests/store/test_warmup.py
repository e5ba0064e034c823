"""Warming up loads every kernel for the very types that it is called with."""

from contextlib import closing

from numba.core.dispatcher import Dispatcher

from pipeline.store import warmup
from pipeline.store.kernels import breakpoints, reduce, rings, search, trim
from pipeline.store.query.feed import Feed
from tests.store.pattern import Follower, PatternWriter, check_queries


def test_nothing_is_compiled_after_it(segment_name):
    warmup.load_kernels()
    warmup.load_writing_kernels()
    members = [
        each for module in (breakpoints, reduce, rings, search, trim) for each in vars(module).values()
    ]
    kernels = [each for each in members if isinstance(each, Dispatcher)]
    assert {len(kernel.signatures) for kernel in kernels} == {1}
    with closing(PatternWriter(segment_name, 0)) as writer:
        feed, follower = Feed(writer.reader), Follower(writer.reader, "v")
        for _ in range(200):
            writer.step()
        check_queries(writer.signal_reader(), "v")
        follower.check_next_block()
        feed.advance(10)
    assert {len(kernel.signatures) for kernel in kernels} == {1}
