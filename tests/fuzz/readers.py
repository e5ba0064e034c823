"""Each reader of users' files, with a good file of its kind. A reader also uses what it has read."""

import io
import struct
from itertools import islice

import numpy as np

from pipeline.control.config_file import read_config_file
from pipeline.control.sources_file import read_sources_file, write_sources_file
from pipeline.errors import PipelineError
from pipeline.ingest.raw_format import RawFormat
from pipeline.producer.replay.files import read_file
from pipeline.producer.replay.streams import ReadOptions
from pipeline.producer.replay.updates import UpdateCutter
from pipeline.protocol.marte_sources import marte_sources
from pipeline.protocol.settings import HubSettings
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.session.format import parse_session, session_text
from tests.support import marte

HUB_CFG = b"""Hub = {
    WSPort = 8090  MaxPoints = 20000  PushRate = (uint32) 30  StatsRate = 0.5  RingMaxMB = 128
    Bind = "127.0.0.1"  TrustedNetworks = { 127.0.0.0/8 ::1 }  AllowedOrigins = "http://localhost:8099"
    HistoryMB = 1.5  HistoryAge = 60  MemoryMB = 0x100  Window = 2  SocketBufferKB = 512  Token = "abc"
    Sources = {
        A = { Label = "Coils" Addr = "127.0.0.1" Port = 44500 Silence = 2.5 Clock = fixed }
        B = { Addr = "127.0.0.1:5" MulticastGroup = "239.1.2.3" DataPort = 6 Clock = Coils }
    }
}"""
GAM = """+Writer = { Class = IOGAM OutputSignals = {
    L = { DataSource = Out Alias = Level Type = float64 }
    Wave = { DataSource = Out NumberOfElements = (uint32|"A.b / 2") } } }"""
SOURCES_FILE = b"""[
  {"label": "a", "addr": "127.0.0.1:44500", "silence": 2.5, "clock": "utc"},
  {"addr": "127.0.0.1:5", "multicastGroup": "239.1.2.3", "dataPort": 6},
  {"addr": "127.0.0.1:7", "marteSignals": "Time:uint32,Wave:int16[4]", "timeUnit": "ms", "writers": 2},
  {"source": "a", "signal": "Probe", "scale": 0.001, "offset": -0.5, "unit": "T"}
]"""
SESSION = b"""udpscope 1
source host=127.0.0.1 port=44500 multicast=239.1.2.3 iface= dataport=0 silence=2
trigger signal=Ip edge=rising thr=50 hyst=10 win=5 pre=15 kind=mask mask=0x1f pattern=3 longer=0.001
  while=Gate above=1 holdoff=0.2 armed=on
cursors on 0.25 -1.5
view span=20 theme=light width=800 height=600
calibration source=streamer signal=Probe scale=0.0003 offset=1 unit=V
array source=streamer signal=Profile layout=vector
tree split cols 0.6
  leaf measure=on sig Ip color=#e0a030 width=2 vs=manual div=100 off=250 alias="Plasma current"
  leaf kind=spectrum averages=16 sig "a b" log=on
"""
FILEWRITER_CSV = b"""#Time (uint32)[1],Level (float32)[1],Wave (int16)[3],Big (uint64)[1]
1000,0.5,{ 1 2 3 } ,7
2000,NaN,{4,5,6},8
3000,-1e3,{ 7 8 9 } ,9
"""


def filewriter_binary():
    columns = [(2052, b"Time", 1), (2056, b"Level", 1), (1024, b"Wave", 2)]
    header = struct.pack("<I", len(columns)) + b"".join(struct.pack("<H32sI", *each) for each in columns)
    return header + b"".join(struct.pack("<If2h", 1000 * k, k / 2, k, -k) for k in range(4))


def npy():
    records = np.array([(k / 10, k) for k in range(4)], [("time", "f8"), ("level", "i2")])
    np.save(file := io.BytesIO(), records)
    return file.getvalue()


def read_hub_cfg(path):
    found = read_config_file(path)
    settings = HubSettings(**found.settings, sources=tuple(found.sources.values()))
    assert HubSettings.model_validate_json(settings.model_dump_json()) == settings


def read_application_cfg(path):
    for source in marte_sources([path], {}):
        assert RawFormat(source).size_bytes > 0


def read_sources(path):
    found = read_sources_file(path)
    write_sources_file(copy := path.with_suffix(".copy"), found.sources, found.calibration)
    again = read_sources_file(copy)
    assert (again.sources, again.calibration) == (found.sources, found.calibration)


def read_session(path):
    session = (file := SessionFile(path)).load()
    if file.fault:
        raise PipelineError(file.fault)
    assert parse_session(session_text(session)) == session


def read_for_replay(path):
    for stream in read_file(path, ReadOptions()).streams:
        assert all(update.rows > 0 for update in islice(UpdateCutter(stream, 1.0, None).updates(0), 100))


READERS = {
    "hub cfg": (read_hub_cfg, HUB_CFG),
    "application cfg": (read_application_cfg, marte.application(marte.sender(), gams=GAM).encode()),
    "sources file": (read_sources, SOURCES_FILE),
    "session": (read_session, SESSION),
    "FileWriter binary": (read_for_replay, filewriter_binary()),
    "FileWriter CSV": (read_for_replay, FILEWRITER_CSV),
    "wide CSV": (read_for_replay, b"time_s,Ip (kA),n\n0.001,1.5,1\n0.002,2.5,2\n0.003,,3\n0.004,1e3,4\n"),
    "long CSV": (read_for_replay, b"signal,time_s,value\na,0.001,1.5\na,0.002,2\nb,0.001,7\nb,0.003,8\n"),
    "npy": (read_for_replay, npy()),
}
