"""The handlers of the debugger's commands. Whatever acts on a plant is logged, with who asked for it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from pipeline.debug.client import Debugger
from pipeline.errors import PipelineError
from pipeline.gateway.context import Client, Gateway, handles
from pipeline.gateway.debug_relay import ServiceWatch
from pipeline.gateway.outbox import Message
from pipeline.protocol import debugger as schema
from pipeline.runtime.threads import run_apart

log = logging.getLogger(__name__)

MAX_LOG_CHARACTERS = 4000

_Command = TypeVar("_Command", bound=schema.ServiceCommand[Any])


def _watch_of(gateway: Gateway, command: schema.ServiceCommand[Any]) -> ServiceWatch:
    if command.service not in gateway.debuggers:
        raise PipelineError(
            f"there is no debug service {command.service[:80]!r}; getDebuggers lists those of DebugServices"
        )
    return gateway.debuggers[command.service]


@handles(schema.GetDebuggers)
async def _get_debuggers(
    gateway: Gateway, client: Client, command: schema.GetDebuggers
) -> schema.DebuggerList:
    return schema.DebuggerList(list(gateway.debuggers), gateway.settings.debug_control)


@handles(schema.WatchDebugger)
async def _watch_debugger(gateway: Gateway, client: Client, command: schema.WatchDebugger) -> None:
    if command.enabled:
        _watch_of(gateway, command).join(client.outbox, command.signals)
    else:
        _watch_of(gateway, command).leave(client.outbox)


@handles(schema.GetDebugTree)
async def _get_tree(gateway: Gateway, client: Client, command: schema.GetDebugTree) -> Message:
    tree = _watch_of(gateway, command).tree
    if not tree:
        raise PipelineError("there is no tree yet; use watchDebugger, and wait for a treeNumber above 0")
    return tree


@handles(schema.GetDebugLog)
async def _get_log(gateway: Gateway, client: Client, command: schema.GetDebugLog) -> schema.DebugLog:
    lines = [
        schema.LogLine(number, record.level, record.time_s, record.message[:MAX_LOG_CHARACTERS])
        for number, record in _watch_of(gateway, command).log_after(command.after)
    ]
    return schema.DebugLog(command.service, lines)


@handles(schema.DebugTrace)
async def _trace(gateway: Gateway, client: Client, command: schema.DebugTrace) -> schema.Matches:
    watch, path, decimation = _watch_of(gateway, command), command.path, command.decimation
    with watch.in_use(client.outbox):
        matches = await run_apart(
            lambda: watch.debugger.trace(path, decimation) if decimation else watch.debugger.untrace(path)
        )
    return schema.Matches(matches)


@handles(schema.UnlockDebugger)
async def _unlock(gateway: Gateway, client: Client, command: schema.UnlockDebugger) -> None:
    try:
        client.debug_session.unlock(command.token, answers_events=command.heartbeat)
    except PipelineError as error:
        log.warning("unlockDebugger from %s was refused: %s", client.permit.who, error)
        raise
    log.warning("unlockDebugger from %s", client.permit.who)


@handles(schema.LockDebugger)
async def _lock(gateway: Gateway, client: Client, command: schema.LockDebugger) -> None:
    if client.debug_session.is_unlocked:
        log.warning("lockDebugger from %s", client.permit.who)
    await client.debug_session.lock()


def _acts_on_plant(
    kind: type[_Command], act: Callable[[Debugger, _Command], Any], *, may_stop: bool = False
) -> None:
    """Declare a handler. `act` gives a count of matches, or the loop's status."""

    @handles(kind)
    async def handle(
        gateway: Gateway, client: Client, command: _Command
    ) -> schema.Matches | schema.LoopState:
        watch = _watch_of(gateway, command)
        # Beforehand, since a command that times out may have been obeyed all the same.
        asked = {name: value for name, value in command.given().items() if name != "confirmed"}
        log.warning("%s from %s: %.300r", kind.wire_type, client.permit.who, asked)
        try:
            with watch.in_use(client.outbox):
                outcome = await run_apart(
                    lambda: act(client.debug_session.debugger(watch, may_stop=may_stop), command)
                )
        except PipelineError as error:
            log.warning("%s from %s failed: %s", kind.wire_type, client.permit.who, error)
            raise
        if isinstance(outcome, int):
            return schema.Matches(outcome)
        return schema.LoopState(outcome.state, outcome.cycle)


_acts_on_plant(schema.DebugForce, lambda debugger, asked: debugger.force(asked.path, asked.value))
_acts_on_plant(schema.DebugUnforce, lambda debugger, asked: debugger.unforce(asked.path))
_acts_on_plant(
    schema.DebugBreak,
    lambda debugger, asked: debugger.break_when(asked.path, asked.comparison, asked.value),
    may_stop=True,
)
_acts_on_plant(schema.DebugUnbreak, lambda debugger, asked: debugger.unbreak(asked.path))
_acts_on_plant(schema.DebugPause, lambda debugger, _: debugger.pause(), may_stop=True)
_acts_on_plant(schema.DebugStep, lambda debugger, asked: debugger.step(asked.cycles), may_stop=True)
_acts_on_plant(schema.DebugResume, lambda debugger, _: debugger.resume())
