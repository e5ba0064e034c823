"""A small loop under a real service, and a client in plain sockets that shares no code with ours."""

import json
import re
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import numpy as np

from pipeline import Debugger, DebugService
from tests.support.hub import STREAMHUB
from tests.support.waiting import wait_until


@contextmanager
def running_demo():
    """Yields its port. It must stop when told, even while it is paused."""
    command = [*STREAMHUB, "debug", "demo", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            ports = [int(port) for port in re.findall(r"(?:TCP|UDP) ([0-9]+)", process.stdout.readline())]
            assert ports == [ports[0], ports[0] + 1, ports[0] + 2]
            yield ports[0]
            with closing(RawClient(ports[0])) as client:
                assert client.ask("PAUSE") == "OK\n"
                process.terminate()
                assert process.wait(20) == 0
        finally:
            process.kill()


def free_ports():
    """The first of three, since a hub turns to the two after a service's own."""
    with DebugService(port=0) as probe:
        return probe.port


class RawClient:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), 20)
        self.lines = self.socket.makefile("rb")
        self.address = "{}:{}".format(*self.socket.getsockname())

    def line(self):
        return self.lines.readline().decode()

    def ask(self, command):
        self.socket.sendall(command.encode() + b"\n")
        return self.line()

    def json(self, command):
        body = json.loads(self.ask(command))
        assert self.line() == f"OK {command.split()[0]}\n"
        return body

    def close(self):
        self.lines.close()
        self.socket.close()


class PublishedService(socketserver.TCPServer):
    """Knows only the published commands, takes one client at a time, and spells its JSON in its own way."""

    def __init__(self, **replies):
        self.port, self.heard = free_ports(), []
        super().__init__(("127.0.0.1", self.port), self._Handler)
        self.replies = {
            "TREE": b'{"name": "Root", "children": [{"name": "DDB", "class": "GAMDataSource",\n'
            b'"children": [{"name": "Counter", "type": "uint32"}]}]}\nOK TREE\n',
            "DISCOVER": b'{"Signals": [{"name": "DDB.Counter", "id": 0, "type": "uint32"}]} OK DISCOVER\r\n',
            "TRACE": b"OK TRACE 1\n",
            "FORCE": b"OK FORCE 1\n",
            "UNFORCE": b"OK\n",
            "PAUSE": b"OK\n",
            "RESUME": b"OK\n",
        } | replies
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    class _Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                for line in self.rfile:
                    self.server.heard.append(line.decode())
                    self.wfile.write(self.server.replies.get(line.split()[0].decode(), b"ERROR unknown\n"))


class Rig(ExitStack):
    """Output is Gain times Input, and Counter the cycle's number. `plant_input` is what the plant got."""

    def __init__(self, *, free_running=True, **options):
        super().__init__()
        self.service = debug = DebugService(**{"port": 0} | options)
        self.counter = debug.signal("App.Data.Counter", "uint32")
        self.input = debug.signal("App.Data.Input")
        self.gain = debug.signal("App.Data.Gain", value=2.0)
        self.output = debug.signal("App.Data.Output", unit="V")
        self.big = debug.signal("App.Data.Big", "uint64")
        self.single = debug.signal("App.Data.Single", "float32")
        self.vector = debug.signal("App.Data.Vector", "int16", 3)
        self.wide_level = debug.signal("App.Wide.Level", "int32", value=1)
        self.narrow_level = debug.signal("App.Narrow.Level", "uint8", value=2)
        self._after_source = debug.stage("App.Source", outputs=[self.counter, self.input, self.vector])
        self._after_law = debug.stage("App.Law", inputs=[self.input, self.gain], outputs=[self.output])
        self._after_plant = debug.stage("App.Plant", inputs=[self.output, self.counter])
        self.cycles, self.plant_input = 0, None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)
        if free_running:
            self._thread.start()
            self.callback(self._thread.join)
        self.enter_context(debug)
        self.callback(self._stopping.set)
        self.port = debug.port

    def cycle(self, time_ns=None):
        self.cycles += 1
        self.counter.value, self.input.value = self.cycles, 1.5
        self.vector.value[:] = np.arange(3) + self.cycles % 1000
        self._after_source()
        self.output.value = self.gain.value * self.input.value
        self._after_law()
        self.plant_input = self.output.value
        self._after_plant(time_ns)

    def _run(self):
        while not self._stopping.is_set():
            self.cycle()
            time.sleep(0.001)

    def run_on(self, cycles=3):
        target = self.cycles + cycles
        wait_until(lambda: self.cycles >= target, poll_s=0.002)

    def raw(self, offset=0):
        client = RawClient(self.port + offset)
        self.callback(client.close)
        return client

    def raw_once(self, command):
        with closing(RawClient(self.port)) as client:
            return client.json(command)

    def debugger(self, **options):
        return self.enter_context(Debugger(self.port, **{"timeout_s": 20} | options))
