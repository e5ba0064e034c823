"""`streamhub demo`, with a display and without."""

import re

from tests.support.waiting import wait_until

NO_DISPLAY = {"DISPLAY": "", "WAYLAND_DISPLAY": ""}


def test_with_no_display_the_demo_shows_a_table_and_ignores_the_users_cfg_file(start_hub):
    hub = start_hub(command="demo", env=NO_DISPLAY | {"STREAMHUB_CONFIG": "absent.cfg"})
    for row in (r"magnetics .* connected .* [34]\.\d\d M ", r"diagnostics .* connected "):
        wait_until(lambda row=row: re.search(row, hub.output), 60)
    assert "No window: there is no display" in hub.output
    hub.stop()
    assert hub.process.returncode == 0
