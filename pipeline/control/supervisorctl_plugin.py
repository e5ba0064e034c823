"""Runs inside supervisorctl, and points it at the run directory, which its own file cannot work out."""

from __future__ import annotations

import sys
from typing import Any

from supervisor.supervisorctl import ControllerPluginBase

from pipeline.errors import PipelineError
from pipeline.runtime.instance import Instance
from pipeline.text import printable


class RunDirectoryPlugin(ControllerPluginBase):  # type: ignore[misc]
    """Adds no command. It only sets the socket that supervisorctl connects to."""

    name = "streamhub"

    def __init__(self, controller: Any) -> None:
        super().__init__(controller)
        self._instance = Instance()  # The socket's path goes through its descriptor.
        options = controller.options
        if options.serverurl == options.configroot.supervisorctl.serverurl:  # No -s was given.
            try:
                options.serverurl = f"unix://{self._instance.socket_path('supervisor')}"
            except PipelineError as error:
                sys.exit(f"Error: {printable(str(error))}")
