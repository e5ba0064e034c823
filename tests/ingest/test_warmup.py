"""A kernel that is compiled on first use would stall its process for seconds."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

from pipeline.wire.udps import PublishMode, TimeMode
from tests.ingest.packets import MS, Format, signal

ROOT = Path(__file__).parents[2]


def signatures():
    from numba.core.dispatcher import Dispatcher

    return {
        (name, str(signature))
        for module_name, module in list(sys.modules.items())
        if module_name.startswith("pipeline.")
        for name, member in vars(module).items()
        if isinstance(member, Dispatcher)
        for signature in member.signatures
    }


def kernels_loaded_late():
    from pipeline.ingest.tracker import ClockPolicy
    from pipeline.ingest.warmup import load_all_kernels
    from pipeline.store.query.feed import Feed
    from pipeline.store.query.follower import BlockReader
    from pipeline.store.query.signal_reader import SignalReader
    from tests.ingest.rig import ALL_TIME, Rig

    load_all_kernels()
    loaded = signatures()
    assert any(name == "run_pump" for name, _ in loaded)
    array = signal("v", "i2", 1000, TimeMode.FIRST_SAMPLE, 1e6)
    with closing(Rig()) as clock_source, closing(Rig(clock=clock_source)) as rig:
        clock_source.stream.timebase.set_policy(ClockPolicy("fixed"))
        feed, blocks = Feed(rig.store), BlockReader(rig.store, "v")
        for number, mode in enumerate([PublishMode.STRICT, PublishMode.ACCUMULATE]):
            form = Format(signal("t", "u8"), array, signal("s", "f8", quant_type=1), mode=mode)
            for each in (clock_source, rig):
                each.send(form.announcement(number))
                numbers = [k for k in range(1500) if k != 700]
                each.play(((2000 * number + k) * MS, form.update(k, k * MS, k * MS, k, 1)) for k in numbers)
                each.wait()
            assert feed.advance(50)
            assert blocks.next_block()
            rig.writer.add_hold(f"hold {number}", *rig.signal_reader().extent(), 2**30)
        rig.allow(6 * 2**20)
        rig.wait()
        for history in (rig.signal_reader(), rig.signal_reader("s"), SignalReader(rig.store, "v", 3)):
            assert len(history.read(*ALL_TIME))
            assert len(history.envelope(*ALL_TIME, 100))
            assert history.measure(*ALL_TIME).count
    return signatures() - loaded


def test_no_kernel_is_loaded_once_data_flows():
    script = "from tests.ingest.test_warmup import kernels_loaded_late as late; print(*late(), end='')"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=100
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
