"""A stopped view in a real window keeps its samples, and its profile is of its time."""

import pipeline
from pipeline.archive.verification import verify
from pipeline.viewer.model.layout import Pane, Plot, evenly
from pipeline.viewer.model.state import Session
from tests.support.stepped import SteppedSource
from tests.viewer.producers import MS_NS
from tests.viewer.widgets.test_window_traces import export


def test_a_moved_view_outlasts_the_history_and_back_returns_to_it(start_hub, stack, open_screen, tmp_path):
    hub = start_hub("--history=24M", window_s=1, ring_temporal_samples=1)
    client, source = stack.enter_context(pipeline.connect(hub.run_dir)), stack.enter_context(SteppedSource())
    source.join(client)
    source.advance(4.5)
    panes = [Pane([Plot("p0")]), Pane([Plot("slow")]), Pane([Plot("shape")], "vector")]
    screen = open_screen(hub, Session(evenly(panes, "rows"), span_ns=200 * MS_NS))
    screen.look_at(source.start_ns, source.start_ns + 4400 * MS_NS)
    screen.wait(lambda: "rig: the range needs" in screen.status.notice.text)
    held_ns = source.start_ns + 400 * MS_NS, source.start_ns + 500 * MS_NS
    screen.look_at(*held_ns)
    expected = client.read("p0", *held_ns).values.tolist()
    assert len(expected) == 10_001
    screen.wait(lambda: not source.in_memory("p0", held_ns))

    def profile():
        vector = screen.pane(2).shown[0].reading.vector
        return [] if vector is None else vector.tolist()

    number = client.read("shape[7]", *held_ns).values[-1]
    screen.wait(lambda: profile() == [number] * 8)

    screen.context.attempt(lambda: screen.navigation.toggle_pane_pause(screen.state.panes[0].id))
    screen.settle()
    screen.click(screen.on_plot(100, pane=1), times=2)
    screen.wait(lambda: screen.timeline.is_live)
    screen.wait(lambda: profile() > [number] * 8)
    assert not screen.pane(0).timeline.is_live
    screen.press("l")
    screen.wait(lambda: screen.pane(0).timeline.is_live)
    screen.wait(lambda: '"is_spare":true' in hub.instance.recorder_file.read_text())
    hub.kill("recorder")
    source.advance(6)
    screen.wait(lambda: client.coverage("p0", held_ns[1], client.extent("p0")[1]).summarised)

    screen.press("BackSpace")
    screen.wait(lambda: not screen.pane(0).timeline.is_live)
    screen.state.select(screen.state.panes[0])
    rows = export(screen, tmp_path / "view.csv")
    assert [float(row["value"]) for row in rows] == expected
    assert "holding" not in screen.context.poller.faults
    assert verify(hub.state().history_dir).damage == []
