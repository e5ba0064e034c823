"""Starts Qt, and runs the window until it is closed."""

from __future__ import annotations

import os
import signal
import sys
import traceback
from collections.abc import Callable
from functools import cache

from PyQt6.QtCore import QMessageLogContext, QTimer, QtMsgType, qInstallMessageHandler
from PyQt6.QtGui import QOpenGLContext
from PyQt6.QtWidgets import QApplication

from pipeline.client.hub import Hub
from pipeline.errors import PipelineError
from pipeline.runtime.process import keep_heap_trimmed
from pipeline.text import printable
from pipeline.viewer.model.shots import OpenedArchive
from pipeline.viewer.model.state import Session, StreamerAddress
from pipeline.viewer.session.files import SessionFile
from pipeline.viewer.widgets.window import Window

_REMEDY = "docs/reference/viewer.md lists the system packages that it needs"


def check_display() -> None:
    _start_qt()


def run(
    connect: Callable[[], Hub],
    session_file: SessionFile | None,
    session: Session,
    *,
    title: str,
    streamer: StreamerAddress | None = None,
    opened: OpenedArchive | None = None,
) -> None:
    """Returns when the window is closed, or on SIGINT, SIGTERM or SIGHUP."""
    keep_heap_trimmed()
    application = _start_qt()
    # PyQt would otherwise abort on a bug in any one handler, and lose the user's layout.
    sys.excepthook = traceback.print_exception
    window = Window(connect, session_file, session, streamer, opened)
    window.setWindowTitle(title)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # From the event loop, since the handler may have interrupted a frame.
        signal.signal(number, lambda *_: QTimer.singleShot(0, application.closeAllWindows))
    window.show()
    application.exec()
    if window.save_fault:
        print(f"Warning: {window.save_fault}", file=sys.stderr)


@cache
def _start_qt() -> QApplication:
    previous = qInstallMessageHandler(_exit_if_fatal)
    try:
        application = QApplication(["streamhub"])
        context = QOpenGLContext()
        if not context.create() or context.format().majorVersion() < 2:
            raise PipelineError(f"the viewer needs OpenGL 2.1, which this display lacks; {_REMEDY}")
    finally:
        qInstallMessageHandler(previous)
    return application


def _exit_if_fatal(kind: QtMsgType, _context: QMessageLogContext, _message: str | None) -> None:
    """Without a display Qt prints a page and aborts, as soon as this returns. No exception gets past it."""
    if kind == QtMsgType.QtFatalMsg:
        display = printable(os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY", ""))
        cause = f"the viewer cannot open display {display}"
        print(f"Error: {cause}; if that display is running, {_REMEDY}", file=sys.stderr, flush=True)
        os._exit(1)
