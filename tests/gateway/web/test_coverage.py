"""What the page says is held, and what it says a capture lacks."""

from playwright.sync_api import expect

import pipeline
from tests.client.producer import Producer, burst
from tests.gateway.web.plots import layout
from tests.support.waiting import wait_until

_IS_HATCHED = """(() => {
  const canvas = document.querySelector("#history-bar canvas");
  const copy = new OffscreenCanvas(200, 1).getContext("2d", { willReadFrequently: true });
  copy.drawImage(canvas, 0, -1);
  const row = new Uint32Array(copy.getImageData(0, 0, 200, 1).data.buffer);
  return row.filter((pixel, x) => pixel !== row[x - 1]).length > 50;
})()"""


def test_only_the_signal_that_has_lost_its_raw_samples_is_hatched_and_losses_add_up(start_hub, open_tab):
    hub = start_hub(history_bytes=2**20, ring_max_bytes=2**18)
    with pipeline.connect(hub.run_dir) as client, Producer(burst("int32"), lost=range(950, 980, 3)) as rig:
        rig.join(client, "rig")
        rig.play_ramp(1000)
        wait_until(lambda: 999_999 in client.latest("v", 0.001).values and client.coverage("v").summarised)
        fast, slow = (open_tab(hub, layout=layout([key])) for key in ("rig:v", "rig:Time"))
        fast.wait(_IS_HATCHED)
        expect(slow.page.locator("#history-bar")).to_contain_text("of Time")
        assert not slow.read(_IS_HATCHED)

        client.trigger().set("v", threshold=-1, window_s=0.06, pre_percent=100, mode="single")
        expect(fast.field("Mode")).to_have_value("single")
        fast.button("Force").click()
        expect(fast.page.locator("#notes")).to_have_text("the capture lacks 10 ms of rig (loss)")
