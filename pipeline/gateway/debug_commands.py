"""The debugger's commands. A client names a service by its label, and never by an address."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, StrictBool, field_validator

from pipeline.debug.client import Debugger
from pipeline.debug.protocol import EVERYTHING, MAX_COUNT
from pipeline.errors import PipelineError
from pipeline.gateway import debug_events, events
from pipeline.gateway.command_table import Result, command
from pipeline.gateway.context import Client, Gateway
from pipeline.gateway.debug_relay import ServiceWatch
from pipeline.gateway.requests import Request
from pipeline.gateway.threads import run_apart

log = logging.getLogger(__name__)

MAX_WATCHED_SIGNALS = 300

Number = Annotated[str, Field(coerce_numbers_to_str=True)]


class Unlock(Request):
    token: str
    heartbeat: bool = False
    """Whether the client answers `heartbeat` events, which then take the place of WebSocket pings."""


class OfService(Request):
    service: str


class Watch(OfService):
    signals: Annotated[tuple[str, ...], Field(max_length=MAX_WATCHED_SIGNALS)] = ()
    enabled: bool = True


class GetLog(OfService):
    after: int = 0


class Trace(OfService):
    path: str
    decimation: Annotated[int, Field(ge=0, le=MAX_COUNT)] = 1


class Undo(OfService):
    path: str = EVERYTHING


class Deed(OfService):
    confirmed: Annotated[StrictBool, Field(validate_default=True)] = False

    @field_validator("confirmed")
    @classmethod
    def _require(cls, confirmed: bool) -> bool:
        if not confirmed:
            raise ValueError("this acts on a live plant; ask the user, and then set it to true")
        return confirmed


class Force(Deed):
    path: str
    value: Number | list[Number]


class Break(Deed):
    path: str
    comparison: Literal["<", "<=", "==", "!=", ">=", ">"]
    value: Number


class Step(Deed):
    cycles: Annotated[int, Field(ge=1, le=MAX_COUNT)] = 1


def _watch(gateway: Gateway, request: OfService) -> ServiceWatch:
    if request.service not in gateway.debuggers:
        raise PipelineError(
            f"there is no debug service {request.service[:80]!r}; getDebuggers lists those of DebugServices"
        )
    return gateway.debuggers[request.service]


@command("getDebuggers", Request, changes_hub=False)
async def _get_debuggers(gateway: Gateway, client: Client, request: Request) -> None:
    fields = {"services": list(gateway.debuggers), "allowsControl": gateway.settings.debug_control}
    await client.outbox.reply(events.reply("debuggers", request.req_id, **fields))


@command("watchDebugger", Watch, changes_hub=False)
async def _watch_debugger(gateway: Gateway, client: Client, request: Watch) -> None:
    if request.enabled:
        _watch(gateway, request).join(client.outbox, request.signals)
    else:
        _watch(gateway, request).leave(client.outbox)


@command("getDebugTree", OfService, changes_hub=False)
async def _get_tree(gateway: Gateway, client: Client, request: OfService) -> None:
    if not (tree := _watch(gateway, request).tree):
        raise PipelineError("there is no tree yet; use watchDebugger, and wait for a treeNumber above 0")
    await client.outbox.reply(tree)


@command("getDebugLog", GetLog, changes_hub=False)
async def _get_log(gateway: Gateway, client: Client, request: GetLog) -> None:
    entries = _watch(gateway, request).log_after(request.after)
    await client.outbox.reply(debug_events.log(request.service, entries, request.req_id))


@command("debugTrace", Trace, changes_hub=True)
async def _trace(gateway: Gateway, client: Client, request: Trace) -> Result:
    watch, path, decimation = _watch(gateway, request), request.path, request.decimation
    with watch.in_use(client.outbox):
        matches = await run_apart(
            lambda: watch.debugger.trace(path, decimation) if decimation else watch.debugger.untrace(path)
        )
    return {"matches": matches}


@command("unlockDebugger", Unlock, changes_hub=False)
async def _unlock(_: Gateway, client: Client, request: Unlock) -> None:
    try:
        client.debug_session.unlock(request.token, answers_events=request.heartbeat)
    except PipelineError as error:
        log.warning("unlockDebugger from %s was refused: %s", client.permit.who, error)
        raise
    log.warning("unlockDebugger from %s", client.permit.who)


@command("lockDebugger", Request, changes_hub=False)
async def _lock(_: Gateway, client: Client, request: Request) -> None:
    if client.debug_session.is_unlocked:
        log.warning("lockDebugger from %s", client.permit.who)
    await client.debug_session.lock()


Fields = TypeVar("Fields", bound=OfService)


def _acts(kind: str, fields: type[Fields], act: Callable[[Debugger, Fields], Any]) -> None:
    may_stop = issubclass(fields, Deed) and fields is not Force

    @command(kind, fields, changes_hub=False, acts_on_plant=True)
    async def handle(gateway: Gateway, client: Client, request: Fields) -> Result:
        watch = _watch(gateway, request)
        # Beforehand, since a command that times out may have been obeyed all the same.
        asked = {name: value for name, value in request.given().items() if name != "confirmed"}
        log.warning("%s from %s: %.300r", kind, client.permit.who, asked)
        try:
            with watch.in_use(client.outbox):
                outcome = await run_apart(
                    lambda: act(client.debug_session.debugger(watch, may_stop=may_stop), request)
                )
        except PipelineError as error:
            log.warning("%s from %s failed: %s", kind, client.permit.who, error)
            raise
        return (
            {"matches": outcome}
            if isinstance(outcome, int)
            else {"state": outcome.state, "cycle": outcome.cycle}
        )


_acts("debugForce", Force, lambda debugger, request: debugger.force(request.path, request.value))
_acts("debugUnforce", Undo, lambda debugger, request: debugger.unforce(request.path))
_acts("debugBreak", Break, lambda debugger, r: debugger.break_when(r.path, r.comparison, r.value))
_acts("debugUnbreak", Undo, lambda debugger, request: debugger.unbreak(request.path))
_acts("debugPause", Deed, lambda debugger, _: debugger.pause())
_acts("debugStep", Step, lambda debugger, request: debugger.step(request.cycles))
_acts("debugResume", OfService, lambda debugger, _: debugger.resume())
