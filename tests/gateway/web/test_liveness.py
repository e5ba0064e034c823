"""The page calls a view live only while its samples arrive."""

import numpy as np
import psutil
from playwright.sync_api import expect

from tests.client.producer import burst
from tests.gateway.web.plots import layout, playing
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until


def shows(tab, key, mode, condition):
    expect(tab.mode).to_have_text(mode)
    expect(tab.page.locator("#signals .state")).to_have_attribute("title", condition)
    is_fresh = condition == "connected"
    expect(tab.mode).to_have_class("good" if is_fresh else "warning")
    expect(tab.signal(key).locator(".value")).to_have_text("42")
    expect(tab.signal(key).locator(".value")).to_have_css("font-style", "normal" if is_fresh else "italic")


def test_nothing_looks_fresh_once_the_link_the_hub_or_the_producer_stops(shared_hub, join, open_tab):
    producer, key = join(burst("int16", 10, 1e3), "mortal", period_ns=10**7), "mortal:v"
    with Proxy(shared_hub.port) as proxy:
        with playing(producer, lambda _: {"v": np.full(10, 42)}):
            tab = open_tab(proxy, layout=layout([key]))
            shows(tab, key, "LIVE", "connected")
            tab.read(
                "(window.seen = [], app.connection.on('silence', () => seen.push(app.connection.silence)))"
            )
            control = psutil.Process(shared_hub.pid("control"))
            control.suspend()  # Meanwhile, to save time.
            try:
                with proxy.stalled():
                    expect(tab.banner("connection")).to_contain_text("not answering")
                    assert tab.read("app.connection.isOpen")  # So it did not wait for the connection to fail.
                    shows(tab, key, "NOT CONNECTED", "unknown")
                    expect(tab.page.locator("#health")).to_have_text("The hub is not answering")
                expect(tab.page.locator("#health")).to_contain_text("control process is not answering")
                expect(tab.banner("connection")).to_be_hidden()
                tab.wait("seen.slice(seen.indexOf('cut')).includes('delayed')")  # What had waited is old.
                shows(tab, key, "LIVE", "unknown")
            finally:
                control.resume()
            shows(tab, key, "LIVE", "connected")
        shows(tab, key, "LIVE", "idle")
        producer.close()
        shows(tab, key, "NO DATA", "disconnected")
        expect(tab.page.locator(".legend .chip")).to_have_attribute("data-remark", "disconnected")
        tab.page.close()


def test_a_long_reply_on_a_slow_link_is_no_alarm(shared_hub, client, join, open_tab):
    producer = join(burst("float64"), "distant")
    producer.play_ramp(100)
    wait_until(lambda: client.measure("distant:v").count == 100_000)
    with Proxy(shared_hub.port, bytes_per_s=300_000) as proxy:
        tab = open_tab(proxy, layout=layout([]))
        seen = tab.read(
            """(async () => {
              const seen = new Set();
              app.onChange(() => seen.add(`${document.body.dataset.connection} ${app.connection.silence}`));
              const { traces } = await app.connection.ask("read", { signal: "distant:v" });
              return [traces.get("distant:v").values.length, [...seen].sort()];
            })()"""
        )
        tab.page.close()
    assert seen == [100_000, ["open ", "open delayed"]]
