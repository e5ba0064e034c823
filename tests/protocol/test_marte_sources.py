"""From an application's cfg to a source's settings."""

import pytest
from pydantic import ValidationError

from pipeline.control.config_file import read_config_file
from pipeline.errors import PipelineError
from pipeline.protocol.marte_sources import marte_sources, one_source
from pipeline.protocol.source_settings import SourceSettings
from tests.support.marte import LAYOUT, SHARED, application, needs_shared, sender, write_cfg


@pytest.fixture
def read(tmp_path):
    def read(*data_sources, gams="", settings=None, **options):
        return marte_sources(
            [write_cfg(tmp_path / "app.cfg", *data_sources, gams=gams)], settings or {}, **options
        )

    return read


def out(signals, more=""):
    return f"+Out = {{ Class = UDPSender {more} Signals = {{ {signals} }} }}"


def gam(outputs, name="Copy"):
    return f"+{name} = {{ Class = IOGAM OutputSignals = {{ {outputs} }} }}"


def test_a_sender_gives_its_layout_port_and_mode(read):
    wanted = {"marte_signals": LAYOUT, "writers": 1, "destination": "127.0.0.1"}
    assert read(sender(5000)) == [SourceSettings(label="Out", addr="127.0.0.1:5000", **wanted)]
    (plain,) = read(out("Locked = 1 a = { Type = char8 NumberOfElements = 0x10 }"))
    assert (plain.addr, plain.marte_signals, plain.writers) == ("127.0.0.1:44488", "a:char8[16]", 0)


def test_types_come_from_the_gams_that_write_to_this_sender(read):
    gams = [
        gam("x = { DataSource = Out Alias = b Type = int64 } a = { DataSource = Other Type = int8 }"),
        gam("a = { Type = float32 NumberOfElements = 3 }", "ByDefault"),
        gam("a = { DataSource = Other Type = uint16 }", "Elsewhere"),
    ]
    signals = 'a = { NumberOfElements = (uint32|"A.b") } b = { NumberOfDimensions = 0 }'
    (source,) = read(
        "DefaultDataSource = Out", out(signals, "ExecutionMode = RealTimeThread"), gams=" ".join(gams)
    )
    assert (source.marte_signals, source.writers) == ("a:float32[3],b:int64", 2)


def paced(name, frequency, data_source="Timer"):
    inputs = f"Time = {{ DataSource = {data_source} Frequency = {frequency} }}"
    return f"+{name} = {{ Class = IOGAM InputSignals = {{ {inputs} }} }}"


def thread(name, gams):
    return f"+{name} = {{ Class = RealTimeThread Functions = {{ {gams} }} }}"


@pytest.mark.parametrize(
    ("gams", "timer_hz"),
    [
        (paced("A", 3000), 3000),
        (paced("A", "6e3") + " +Sine = { Class = WaveformSin Frequency = 10 }", 6000),
        (paced("A", 3000, "Adc"), 0),
        (paced("A", '(float32|"A.b")'), 0),
        (paced("A", -1), 0),
        (paced("A", 3000) + paced("B", 6000, "Second"), 0),
        (
            paced("A", 3000)
            + f"+Group = {{ Class = GAMGroup {paced('B', 6000, 'Second')} }}"
            + thread("T", "A")
            + thread("U", "Group.B Copy"),
            6000,
        ),
    ],
)
def test_the_frequency_is_that_of_the_linux_timer_that_paces_the_sender(read, gams, timer_hz):
    timers = "+Timer = { Class = LinuxTimer } +Second = { Class = LinuxTimer } +Adc = { Class = NI6368ADC }"
    (source,) = read(timers, out("a = { Type = int8 }"), gams=gams + gam("a = { DataSource = Out }"))
    assert source.timer_hz == timer_hz


def test_each_application_and_container_has_its_own_senders(tmp_path):
    untyped = "a = { NumberOfDimensions = 0 }"
    first = application(out(untyped, "Port = 1"), gams=gam("a = { DataSource = Out Type = int8 }"))
    grouped = f"+Net = {{ Class = ReferenceContainer {out(untyped, 'Port = 2')} }}".replace("+Out", "+Two")
    second = application(
        grouped, gams=gam("a = { DataSource = Net.Two Type = int16 } b = { DataSource = Out }")
    )
    (path := tmp_path / "app.cfg").write_text(first + second.replace("$Rig", "$Second"))
    assert [source.marte_signals for source in marte_sources([path], {})] == ["a:int8", "a:int16"]


@pytest.mark.parametrize(
    ("data_source", "outputs", "words"),
    [
        (out("a = { Type = Pid }"), "", "line 6: a has the type 'Pid', which is structured or unknown"),
        (out("a = { b = { Type = uint8 } }"), "", "line 6: a is structured"),
        (out("a = { NumberOfElements = 2 }"), "", "line 6: a has no Type"),
        (
            out("a = { Type = int8 }"),
            "a = { DataSource = Out Type = int16 }",
            "line 3: the Type of a differs",
        ),
        (out("a = { Type = int8 }"), "b = { DataSource = Out }", "line 3: 'b' is not among the Signals"),
        (out("a = { Type = int8 NumberOfElements = 0 }"), "", "at least 1"),
        (out("a = { Type = int8 NumberOfElements = 2.5 }"), "", "whole number"),
        (out("a = { Type = int64 NumberOfElements = 9000 }"), "", "72000 bytes, and a datagram holds 65507"),
        (out('a = { Type = int8 NumberOfElements = (uint32|"A.b") }'), "", "is an expression"),
        (out("a = { Type = int8 }", "Port = 70000"), "", "Port must be from 1 to 65535"),
        (out("a = { Type = int8 }", "ExecutionMode = Realtime"), "", "ExecutionMode is 'Realtime'"),
        (out(f"{'a' * 65} = {{ Type = int8 }}"), "", "limit of 64 bytes"),
        (out('"a,b" = { Type = int8 }'), "", "no comma"),
        ("+Out = { Class = UDP::UDPSender }", "", "lists no Signals"),
        ("+In = { Class = UDP::UDPReceiver }", "", "has no DataSource of Class UDP::UDPSender"),
        (sender() + sender(name="Two"), "", "Out and Two would both be heard on 127.0.0.1:44488"),
    ],
)
def test_a_cfg_that_cannot_be_used_says_why(read, data_source, outputs, words):
    with pytest.raises(PipelineError) as refusal:
        read(data_source, gams=gam(outputs) if outputs else "")
    assert words in str(refusal.value)


def test_senders_are_chosen_by_name_and_labelled_apart(read):
    broken = "+Bad = { Class = UDPSender }"
    chosen = read(sender(1, "A"), sender(2, "B"), broken, senders=["A", "B"], taken_labels=["B"])
    assert [source.label for source in chosen] == ["A", "app.B"]
    with pytest.raises(PipelineError, match="no UDPSender is named 'C'; choose from A, Bad"):
        read(sender(1, "A"), broken, senders=["C"])


@pytest.mark.parametrize(
    ("address", "listen", "addr", "advice"),
    [
        ("127.0.0.9", "", "127.0.0.9:7", ""),
        ("127.0.0.1", "8", "127.0.0.1:8", ""),
        ("localhost", ":8", "127.0.0.1:8", ""),
        ("192.0.2.1", "", "127.0.0.1:7", "--listen 192.0.2.1"),
        ("plant.invalid", "localhost", "127.0.0.1:7", "--listen 0.0.0.0"),
        ("239.1.2.3", "", "127.0.0.1:7", "join that group"),
        ("239.1.2.3", "192.0.2.1", "192.0.2.1:7", ""),
        ("192.0.2.1", "0.0.0.0", "0.0.0.0:7", ""),
        ("127.0.0.1", "192.0.2.1:9", "192.0.2.1:9", "leave out --listen"),
    ],
)
def test_it_listens_on_loopback_unless_told_and_says_when_that_is_deaf(read, address, listen, addr, advice):
    (source,) = read(sender(7, address=address), listen=listen)
    note = source.kind.unreachable_note
    assert (source.addr, bool(note)) == (addr, bool(advice))
    assert advice in note
    assert source.multicast_group == (address if address.startswith("239") and listen else "")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"time_signal": "time"}, "no signal 'time'; choose from Flag, Counter"),
        ({"counter_signal": "Level"}, "Level cannot be the counter"),
        ({"addr": "plant.invalid"}, "give an IPv4 address"),
        ({"marte_signals": "a"}, "is not NAME:TYPE"),
        ({"marte_signals": "a:int8, a:int8"}, "2 signals are named 'a'"),
        ({"marte_signals": "", "time_unit": "ms"}, "for a stock UDPSender"),
        ({"data_port": 5}, "not for a stock UDPSender"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        SourceSettings(**{"label": "", "addr": "127.0.0.1", "marte_signals": LAYOUT} | settings)


def test_a_hubs_cfg_file_names_an_application(tmp_path):
    app, path = write_cfg(tmp_path / "app.cfg", sender(1, "A"), sender(2, "B")), tmp_path / "hub.cfg"
    keys = f'MarteCfg = "{app}" Port = 9 TimeUnit = ns CounterSignal = ""'
    path.write_text(f"Hub = {{ Sources = {{ Coils = {{ {keys} Sender = B }} }} }}")
    settings = {"marte_cfg": app, "sender": "B", "time_unit": "ns", "counter_signal": ""}
    assert read_config_file(path).sources == {"Coils": one_source("127.0.0.1:9", "Coils", settings, ())}
    path.write_text(f"Hub = {{ Sources = {{\nCoils = {{ {keys} }} }} }}")
    with pytest.raises(PipelineError, match=r"line 2: .* several UDPSenders; name the sender, one of A, B"):
        read_config_file(path)


def state(name, *threads):
    listed = " ".join(thread(f"T{number}", gams) for number, gams in enumerate(threads))
    return f"+{name} = {{ Class = RealTimeState +Threads = {{ Class = ReferenceContainer {listed} }} }}"


@pytest.mark.parametrize(
    ("states", "places", "writers"),
    [
        (state("Run", "A Group"), ["@1", "@2", "@3"], 3),
        (state("Run", "Group.C Other Group.B A"), ["@3", "@2", "@1"], 3),
        (state("Run", "Group.B A"), ["@2", "@1", ""], 2),
        (state("Idle", "A") + state("Run", "Group A"), ["@3", "@1", "@2"], 1),
        (state("Run", "A", "Group"), ["", "", ""], 3),
    ],
)
def test_the_layout_says_in_what_order_the_gams_run(tmp_path, states, places, writers):
    a, b, c = (gam(f"x = {{ DataSource = Out Alias = {name.lower()} Type = int8 }}", name) for name in "ABC")
    text = application(
        out(" ".join(f"{name} = {{ Type = int8 }}" for name in "abc"), "ExecutionMode = RealTimeThread"),
        gams=f"{a} +Group = {{ Class = GAMGroup {b} {c} }}",
    )
    (tmp_path / "app.cfg").write_text(text.replace("+Data =", f"+States = {{ {states} }} +Data ="))
    (source,) = marte_sources([tmp_path / "app.cfg"], {})
    assert source.marte_signals == "a:int8{},b:int8{},c:int8{}".format(*places)
    assert source.writers == writers


@needs_shared
def test_a_real_application_that_sends_to_another_host():
    (source,) = marte_sources([SHARED / "cfg/ukaea_advtest.cfg"], {"time_signal": "timestamp"})
    assert (source.addr, source.writers, source.marte_signals.count("float32")) == ("127.0.0.1:3341", 1, 5)
    assert "nothing will arrive on 127.0.0.1:3341" in source.kind.unreachable_note


def test_too_many_signals_for_a_datagram_are_refused_before_the_file_is_parsed(tmp_path):
    def refusal(count, *, is_typed, senders=()):
        typed = "".join(f"s{k} = {{ Type = float32 }}\n" for k in range(count))
        signals = typed if is_typed else typed.replace("Type = float32", "Locked = 0")
        path = write_cfg(tmp_path / "app.cfg", out(signals), gams=gam("" if is_typed else typed))
        path.write_text(f"fault\nfault\n{path.read_text()}")  # Parsing would meet this first.
        with pytest.raises(PipelineError) as caught:
            marte_sources([path], {}, senders=senders)
        return str(caught.value)

    for is_typed in (True, False):
        assert "its 16,377 signals take more than the 65507 bytes" in refusal(16_377, is_typed=is_typed)
        assert "line 1: expected" in refusal(16_376, is_typed=is_typed)
    assert "65507 bytes" in refusal(16_377, is_typed=True, senders=["Out"])
    assert "line 1: expected" in refusal(16_377, is_typed=True, senders=["Other"])
