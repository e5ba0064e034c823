"""A stand-in for StreamHub itself, with only the commands and fields of its documents."""

import json
import struct
import threading
from contextlib import suppress

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

START_S, STEP_S = 1_700_000_000, 2**-10
_FIELDS = {"quantType": 0, "numDimensions": 1, "numCols": 1, "timeSignalIdx": 0, "samplingRate": 0}
_RANGE = {"rangeMin": -5, "rangeMax": 5}
_SIGNALS = [
    {**_FIELDS, "name": "Time", "typeCode": 6, "numRows": 1, "timeMode": 0, "unit": "ns"},
    {**_FIELDS, "name": "Ramp", "typeCode": 3, "numRows": 100, "timeMode": 1, "unit": "V", **_RANGE},
]
IMAGE = {**_FIELDS, "name": "Image", "typeCode": 9, "numRows": 2, "numCols": 3, "timeMode": 0}


class FakeStreamHub:
    """Source `s1` has the samples of `Ramp` from `first` up to `count`, each of which is its own index."""

    def __init__(self, *, refuses_unknown):
        self.first, self.count = 0, 1000
        self.lost, self.nulls = range(0), range(0)
        self.captured = range(500, 501)
        """The samples in a capture's frame."""
        self.signals = list(_SIGNALS)
        self.save_error = ""
        self._calibration = {}
        self._connections = []
        self.commands = []
        self._refuses_unknown = refuses_unknown
        self._sources = [{"id": "s1", "label": "rig", "addr": "127.0.0.1:1", "state": "connected"}]
        self._server = serve(self._serve, "127.0.0.1", 0)
        self._thread = threading.Thread(target=self._server.serve_forever)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()

    def push(self):
        """The newest sample, to every client."""
        newest = struct.pack("<I2d", 1, START_S + (self.count - 1) * STEP_S, self.count - 1)
        for connection in self._connections:
            with suppress(ConnectionClosed):
                connection.send(b"\1\2s1" + struct.pack("<IH", 1, 4) + b"Ramp" + newest)

    def _serve(self, connection):
        self._connections.append(connection)
        with suppress(ConnectionClosed):
            connection.send(b"\1\2s1\0\0\0\0")
            for text in connection:
                self.commands.append(json.loads(text))
                for reply in self._answer(self.commands[-1]):
                    connection.send(reply if isinstance(reply, bytes) else json.dumps(reply))

    def _answer(self, command):
        sources = {"type": "sources", "sources": self._sources}
        state = {"type": "triggerState", "mode": "single", "stopped": False}
        match command["type"]:
            case "ping":
                yield {"type": "pong"}
            case "getSources":
                yield sources
            case "addSource":
                added = {
                    "id": "s2",
                    "label": command["label"],
                    "addr": command["addr"],
                    "state": "connecting",
                }
                self._sources.append(added)
                yield sources
            case "removeSource":
                self._sources[:] = [source for source in self._sources if source["id"] != command["id"]]
                yield sources
            case "getConfig":
                yield {"type": "config", "sourceId": "s1", "publishMode": 0, "signals": self.signals}
            case "getStats":
                cycle = {"rateHz": 10.24, "bytesPerCycle": 216, "cycleHist": [10] + [0] * 19}
                yield {"type": "stats", "sources": {"s1": {"totalReceived": 10, "totalLost": 1, **cycle}}}
            case "setCalibration":
                entry = {name: command[name] for name in ("source", "signal", "scale", "offset", "unit")}
                self._calibration[entry["source"], entry["signal"]] = entry
                kept = [
                    e
                    for e in self._calibration.values()
                    if (e["scale"], e["offset"], e["unit"]) != (1, 0, "")
                ]
                yield {"type": "calibration", "cal": kept}
            case "saveSources":
                failure = {"error": self.save_error} if self.save_error else {}
                yield {"type": "configSaved", "ok": not failure, "path": "sources.json", **failure}
            case "zoom":
                yield {"type": "zoom", "reqId": command["reqId"], "signals": self._zoom(command)}
            case "setTrigger" | "disarm":
                yield {**state, "state": "idle"}
            case "arm":
                yield {**state, "state": "armed"}
            case "forceTrigger":
                time_s = START_S + 500 * STEP_S
                head = struct.pack("<B3dIH", 2, time_s, 2.5 * STEP_S, 7.5 * STEP_S, 1, 7)
                values = np.array(self.captured, "<f8")
                points = (START_S + values * STEP_S).tobytes() + values.tobytes()
                yield head + b"s1:Ramp" + struct.pack("<I", len(values)) + points
                yield {**state, "state": "triggered", "trigTime": time_s}
            case _ if self._refuses_unknown:
                yield {"type": "error", "message": "unknown command"}

    def _zoom(self, command):
        if "s1:Ramp" not in command["signals"].split(","):
            return {}
        values = np.setdiff1d(np.arange(self.first, self.count), self.lost).astype(int)
        values = values[
            (START_S + values * STEP_S >= command["t0"]) & (START_S + values * STEP_S <= command["t1"])
        ]
        if 0 < command["n"] < len(values):
            values = values[np.linspace(0, len(values) - 1, command["n"]).astype(int)]
        numbers = [None if value in self.nulls else value for value in values.tolist()]
        return {"s1:Ramp": {"t": (START_S + values * STEP_S).tolist(), "v": numbers}}
