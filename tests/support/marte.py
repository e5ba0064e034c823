"""Stock MARTe2 applications for tests: cfg files of our own, and the recorded ones where they are present."""

import socket
import struct
import time
from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).parents[3] / "shared/data"
needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="the real files are in ../shared, which is absent"
)

LAYOUT = "Flag:uint8,Counter:uint32,Time:uint32,Level:float64,Wave:int16[4]"
RECORD = np.dtype([("Flag", "u1"), ("Counter", "<u4"), ("Time", "<u4"), ("Level", "<f8"), ("Wave", "<i2", 4)])
TIMER = "+Timer = { Class = LinuxTimer }"
CLOCK = "+Clock = { Class = IOGAM InputSignals = { Time = { DataSource = Timer Frequency = 1000 } } }"


def sender(port=44488, name="Out", address="127.0.0.1"):
    """Its datagrams are RECORDs."""
    return f"""+{name} = {{
            Class = UDP::UDPSender
            Address = "{address}"
            Port = {port}
            ExecutionMode = RealTimeThread
            Signals = {{
                Flag = {{ Type = uint8 }}
                Counter = {{ Type = uint32 }}
                Time = {{ Type = uint32 }}
                Level = {{ Type = float64 }}
                Wave = {{ Type = int16 NumberOfDimensions = 1 NumberOfElements = 4 }}
            }}
        }}"""


def application(*data_sources, gams=""):
    data = "\n        ".join(data_sources)
    return f"""$Rig = {{
    Class = RealTimeApplication
    +Functions = {{ Class = ReferenceContainer {gams} }}
    +Data = {{
        Class = ReferenceContainer
        {data}
    }}
}}
"""


def write_cfg(path, *data_sources, gams=""):
    path.write_text(application(*data_sources, gams=gams))
    return path


def records(cycles):
    """Of a 1 kHz application."""
    made = np.zeros(len(cycles), RECORD)
    made["Flag"], made["Counter"] = 1, cycles
    made["Time"], made["Level"] = made["Counter"] * 1000, made["Counter"] / 7
    made["Wave"] = made["Counter"][:, None] * 4 + np.arange(4)
    return made


def send(datagrams, port, host="127.0.0.1"):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        for number, datagram in enumerate(datagrams):
            udp.sendto(bytes(datagram), (host, port))
            if number % 50 == 49:
                time.sleep(0.05)  # Roughly at 1 kHz, which the smallest socket buffer covers.


def recorded_datagrams(mode):
    data, at = (SHARED / f"marte2-live/{mode}.datagrams").read_bytes(), 0
    while at < len(data):
        size_bytes = struct.unpack_from("<QI", data, at)[1]
        yield data[at + 12 :][:size_bytes]
        at += 12 + size_bytes


def recorded_values(mode):
    """What the application's FileWriter wrote."""
    data = (SHARED / f"marte2-live/{mode}.bin").read_bytes()
    end = 4 + 38 * int.from_bytes(data[:4], "little")
    fields = [
        (name.rstrip(b"\0").decode(), f"<{'iuf'[code % 64 // 4]}{code // 512}", (elements,))
        for code, name, elements in struct.iter_unpack("<H32sI", data[4:end])
    ]
    return np.frombuffer(data[end:], fields)
