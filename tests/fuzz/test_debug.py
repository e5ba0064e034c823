"""The debug protocol: damaged commands to a real service, and damaged replies to the client."""

import json
from contextlib import suppress
from random import Random

from rich.console import Console

from pipeline import Debugger, PipelineError
from pipeline.cli.debug import display
from pipeline.debug.results import log_record
from tests.debug.rig import PublishedService, Rig
from tests.fuzz.mutation import mutated, rounds

COMMANDS = [
    *["FORCE Gain 2.5", "FORCE Level 3", "FORCE Vector {1, 2, 3}", "FORCE Single 1", "FORCE Big 0x10"],
    *["UNFORCE Gain", "UNFORCE *", "TRACE Counter 1 2", "TRACE * 1 1", "TRACE Vector 0", "STEP 2"],
    *["BREAK Single >= 1", "BREAK Vector == 5", "BREAK * OFF", "RESUME", "RESUME", "PAUSE"],
    *["LS App.Data", "MONITOR In.Gain Big"],
]
REQUESTS = ("Forces", "Breakpoints", "Traces")


def test_every_command_gets_one_reply_and_a_refused_one_changes_nothing():
    refused = 0
    with Rig() as rig:
        client = rig.raw()
        before = client.json("STATUS")
        for seed in rounds(600):
            command = (dice := Random(seed)).choice(COMMANDS).encode()
            line = (mutated(command, dice) if dice.random() < 0.8 else command).replace(b"\n", b" ")
            if not line.split():
                continue
            client.socket.sendall(line + b"\n")
            if (reply := client.line()).startswith("{"):
                json.loads(reply)
                reply = client.line()
            assert reply.startswith(("OK", "ERROR ")), (seed, line)
            assert reply[:-1].isprintable(), (seed, line)
            after = client.json("STATUS")
            if reply.startswith("ERROR"):
                refused += 1
                assert [after[key] for key in REQUESTS] == [before[key] for key in REQUESTS], (seed, line)
            before = after
        client.close()
        rig.run_on()
    assert 0.2 < refused / len(rounds(600)) < 0.8


def test_any_reply_is_shown_as_plain_text_or_refused():
    with Rig() as rig:
        client = rig.raw()
        for command in ("FORCE Vector 1", "BREAK Gain > 9", "TRACE Output 1 2", "PAUSE"):
            client.ask(command)
        bodies = {verb: json.dumps(client.json(verb)).encode() for verb in ("TREE", "DISCOVER", "STATUS")}
        logged = rig.raw(2).line().encode()
    whole = {verb: body + f"\nOK {verb}\n".encode() for verb, body in bodies.items()}
    shown = 0
    with PublishedService(**whole) as service, Debugger(service.port, timeout_s=20) as debugger:
        pages = {
            "TREE": lambda: display.tree_page(debugger.tree(), debugger.signals()),
            "DISCOVER": lambda: display.signals_page(debugger.signals()),
            "STATUS": lambda: display.status_page(debugger.status()),
        }
        debugger.status()
        for seed in rounds(300):
            verb = (dice := Random(seed)).choice(sorted(bodies))
            service.replies = whole | {verb: mutated(bodies[verb], dice) + f"\nOK {verb}\n".encode()}
            console = Console(width=200, color_system=None)
            with suppress(PipelineError), console.capture() as capture:
                console.print(pages[verb]())
                shown += 1
            assert capture.get().replace("\n", "").isprintable(), seed
            assert display.log_line(log_record(mutated(logged, dice).decode(errors="replace"))).isprintable()
    assert shown > 0.1 * len(rounds(300))
