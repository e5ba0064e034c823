"""The names that a source's settings have outside Python. Saved files and other clients rely on them."""

import pytest

from pipeline.protocol.source_settings import SOURCE_SETTINGS

NAMES = {
    "label": ("Label", "label", "label", "--label"),
    "addr": ("Addr", "addr", "addr", ""),
    "multicast_group": ("MulticastGroup", "multicastGroup", "multicastGroup", "--multicast-group"),
    "data_port": ("DataPort", "dataPort", "dataPort", "--data-port"),
    "interface": ("Interface", "interface", "interface", "--interface"),
    "silence_s": ("Silence", "silence", "silenceSec", "--silence"),
    "clock": ("Clock", "clock", "clock", "--clock"),
    "time_modes": ("TimeModes", "timeModes", "timeModes", "--time-modes"),
    "cores": ("Cores", "cores", "cores", "--cores"),
    "marte_signals": ("", "marteSignals", "marteSignals", ""),
    "time_signal": ("TimeSignal", "timeSignal", "timeSignal", ""),
    "counter_signal": ("CounterSignal", "counterSignal", "counterSignal", ""),
    "time_unit": ("TimeUnit", "timeUnit", "timeUnit", ""),
    "writers": ("", "writers", "writers", ""),
    "timer_hz": ("", "timerHz", "timerHz", ""),
    "destination": ("", "destination", "destination", ""),
}


@pytest.mark.parametrize("field", NAMES)
def test_a_setting_keeps_its_names(field):
    setting = SOURCE_SETTINGS[field]
    flag = setting.flag if setting.help else ""
    assert (setting.cfg_key, setting.file_key, setting.json_name, flag) == NAMES[field]
