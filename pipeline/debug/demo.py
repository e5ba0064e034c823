"""A PID loop on a model of a motor, to try the debugger on. It is tuned too softly on purpose."""

from __future__ import annotations

import logging
import threading
import time

from pipeline.debug.protocol import LOG_PORT_OFFSET, TRACE_PORT_OFFSET
from pipeline.debug.service import DebugService

logger = logging.getLogger("demo")

CYCLE_NS = 1_000_000
CYCLE_S = CYCLE_NS / 1e9
MECHANICAL_S, ELECTRICAL_S = 0.2, 0.01
"""The motor's two time constants."""
MAX_VOLTS = 24.0
MAX_CATCH_UP_NS = 1_000_000_000
REPORT_CYCLES = 5000


class DemoLoop:
    """A timer, a PID controller and a motor, as three stages of one cycle."""

    def __init__(self, debug: DebugService) -> None:
        self._debug = debug
        self.counter = debug.signal("App.Data.Counter", "uint32")
        self.setpoint = debug.signal("App.Data.Setpoint", value=1.0, unit="rad/s")
        self.speed = debug.signal("App.Data.Speed", value=1.0, unit="rad/s")
        self.error = debug.signal("App.Data.Error", unit="rad/s")
        self.voltage = debug.signal("App.Data.Voltage", value=1.0, unit="V")
        self.load = debug.signal("App.Data.Load", unit="V")
        self.kp = debug.signal("App.Gains.Kp", value=1.0)
        self.ki = debug.signal("App.Gains.Ki", value=5.0, unit="1/s")
        self.kd = debug.signal("App.Gains.Kd", unit="s")
        self._after_timer = debug.stage("App.Functions.Timer", outputs=[self.counter, self.setpoint])
        self._after_pid = debug.stage(
            "App.Functions.Pid",
            inputs=[self.setpoint, self.speed, self.kp, self.ki, self.kd],
            outputs=[self.error, self.voltage],
        )
        self._after_motor = debug.stage(
            "App.Functions.Motor", inputs=[self.voltage, self.load], outputs=[self.speed]
        )
        self._integral = self._torque = self._speed = self._last_speed = 1.0

    def cycle(self, time_ns: int | None = None) -> None:
        self.counter.value = (self._debug.cycle + 1) % 2**32
        self._after_timer()

        self.error.value = error = self.setpoint.value - self.speed.value
        slope, self._last_speed = (self.speed.value - self._last_speed) / CYCLE_S, self.speed.value
        self._integral = _limited(self._integral + self.ki.value * error * CYCLE_S)
        self.voltage.value = _limited(self.kp.value * error + self._integral - self.kd.value * slope)
        self._after_pid()

        self._torque += (
            (_limited(self.voltage.value - self.load.value) - self._torque) * CYCLE_S / ELECTRICAL_S
        )
        self._speed += (self._torque - self._speed) * CYCLE_S / MECHANICAL_S
        self.speed.value = self._speed
        self._after_motor(time_ns)

    def run(self, stopping: threading.Event) -> None:
        """Each cycle has the time at which it was due, so a busy machine does not distort the traces."""
        unix_offset_ns, due_ns = time.time_ns() - time.monotonic_ns(), time.monotonic_ns()
        logger.info("the loop runs at %g Hz", 1 / CYCLE_S)
        while not stopping.is_set():
            paused_ns = self._debug.paused_ns
            self.cycle(due_ns + unix_offset_ns)
            due_ns += CYCLE_NS + self._debug.paused_ns - paused_ns
            if self._debug.cycle % REPORT_CYCLES == 0:
                logger.info("cycle %d: speed %.3f rad/s", self._debug.cycle, self.speed.value)
            late_ns = time.monotonic_ns() - due_ns
            if late_ns > MAX_CATCH_UP_NS:
                logger.warning("the loop is %.1f s late, and skips ahead", late_ns / 1e9)
                due_ns += late_ns
            elif late_ns < 0:
                time.sleep(-late_ns / 1e9)


def run_demo(host: str, port: int, group: str, release_forces: bool, stopping: threading.Event) -> None:
    debug = DebugService(host=host, port=port, group=group, release_forces=release_forces)
    loop = threading.Thread(target=DemoLoop(debug).run, args=(stopping,), name="loop")
    with debug:  # Leaving it frees a loop that is paused.
        print(
            f"The demo's loop is ready on {host}: commands on TCP {debug.port}, traces on UDP"
            f" {debug.port + TRACE_PORT_OFFSET}, the log on TCP {debug.port + LOG_PORT_OFFSET}."
            " Ctrl-C stops it.",
            flush=True,
        )
        loop.start()
        stopping.wait()
    loop.join()


def _limited(volts: float) -> float:
    """NaN gives 0, so that the model gets over a forced one."""
    return 0.0 if volts != volts else max(-MAX_VOLTS, min(volts, MAX_VOLTS))
