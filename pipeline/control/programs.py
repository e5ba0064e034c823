"""The supervisord programs that come and go at run time: ingests and attached gateways."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.control.registry import Registry
from pipeline.control.run_directory import RunDirectory
from pipeline.control.supervision import Supervisor
from pipeline.runtime import segments
from pipeline.runtime.files import write_atomically

# The same policy as the programs in deploy/supervisord.conf, with smaller logs since there may be hundreds.
_TEMPLATE = """\
[program:{name}]
command = python3 -m {arguments}
autorestart = true
startsecs = 0
stopwaitsecs = 3
redirect_stderr = true
stdout_logfile = {name}.log
stdout_logfile_maxbytes = 1MB
stdout_logfile_backups = 1
"""


def ingest_program(number: int) -> str:
    return f"ingest-{number}"


def gateway_program(port: int) -> str:
    return f"gateway-{port}"


def wanted_programs(registry: Registry) -> dict[str, str]:
    """Each program's module and arguments, by name."""
    ingests = {
        ingest_program(number): f"pipeline.ingest --run-dir . --source {number}"
        for number in registry.sources
    }
    gateways = {
        gateway_program(port): f"pipeline.gateway --run-dir . --port {port} --bind={bind}"
        for port, bind in registry.gateways.items()
    }
    return ingests | gateways


def reconcile(directory: RunDirectory, wanted: Mapping[str, str]) -> set[str]:
    """Take one step toward running just the wanted programs, and return those that exist afterwards.

    It works from what it finds rather than from what it remembers, so it may be killed at any point.
    """
    supervisor = Supervisor(directory.instance)
    present = {
        name
        for name, program in supervisor.programs().items()
        if program.role in ("ingest", "gateway") and program.number is not None
    }
    present -= {name for name in present - wanted.keys() if supervisor.retire(name)}
    _remove_traces(directory, keep=present | wanted.keys())
    if missing := [name for name in wanted if name not in present]:
        for name in missing:
            text = _TEMPLATE.format(name=name, arguments=wanted[name])
            write_atomically(directory.programs / f"{name}.conf", text)
        supervisor.start(missing)
        for file in (directory.programs / f"{name}.conf" for name in missing):
            # On a full disk it leads to shared memory, where supervisord must not find another user's later.
            if file.is_symlink():
                write_atomically(file, "")
    return present | wanted.keys()


def _remove_traces(directory: RunDirectory, keep: set[str]) -> None:
    instance = directory.instance
    # A source that was removed before its new ingest had started would keep its old one.
    directory.stop_orphans(but=[int(name.removeprefix("ingest-")) for name in keep if "ingest-" in name])
    for number in instance.segment_numbers():
        if ingest_program(number) not in keep:
            segments.remove(instance, number)
    for file in directory.programs.glob("*.conf"):
        if file.stem not in keep:
            log = instance.log_path(file.stem)
            for path in (log, log.with_suffix(".log.1"), directory.process_record(file.stem), file):
                path.unlink(missing_ok=True)
