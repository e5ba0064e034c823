"""Every WebSocket command, with odd values in its fields, against a real hub that is streaming."""

import json
import time
from pathlib import Path
from random import Random

import pipeline.gateway.commands.dispatch  # noqa: F401 (it imports every command)
from pipeline.protocol.schema import COMMANDS
from pipeline.protocol.spelling import NO_DEFAULT, Wire, wire_fields, wire_name
from tests.fuzz.mutation import MARKS, SCALE, TEXTS, mutated, rounds
from tests.support.counter import CountingProducer
from tests.support.hub import RunningHub
from tests.support.netns import run_in_namespace
from tests.support.waiting import wait_until
from tests.support.websocket import WebSocketClient

KEY = "s1:Count"
NUMBERS = [0, -0.0, 1, -1, 2, 3, 0.5, 600, 1e-9, 1e-320, 4e9, 1e10, -1e10, 1e19, 1e308, -1e308]
NUMBERS += [
    sign * (2**power + step) for power in (31, 53, 62, 63, 64) for step in (-1, 0) for sign in (1, -1)
]
KEYS = [KEY, "Count", "s1:Time", *(f"{KEY}[{index}]" for index in (0, 999, 1000, -1, "9" * 5000, "²", "0,:"))]
ODD = [*NUMBERS, *KEYS, *TEXTS, *MARKS, True, None, [], {}, [[]], KEYS, [KEY] * 300, {"signal": KEY}]


def fitting(schema, name, definitions, dice):
    """A value that has a fair chance of getting past the field's type."""
    if "$ref" in schema:
        return fitting(definitions[schema["$ref"].rpartition("/")[2]], name, definitions, dice)
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each.get("type") != "null"]
        return fitting(dice.choice(options), name, definitions, dice)
    if "enum" in schema:
        return dice.choice(schema["enum"])
    match schema.get("type"):
        case "object":
            return {
                key: dice.choice(ODD) if dice.random() < 0.1 else fitting(field, key, definitions, dice)
                for key, field in schema["properties"].items()
                if key in schema.get("required", ()) or dice.random() < (0.1 if key == "shot" else 0.3)
            }
        case "array":
            return [fitting(schema["items"], name, definitions, dice) for _ in range(dice.choice([1, 1, 3]))]
        case "boolean":
            return dice.random() < 0.5
        case "integer" | "number":
            now = time.time_ns() if name.endswith("Ns") else time.time()
            is_time = name in ("t0", "t1", "startNs", "stopNs")
            return (
                now - dice.choice([0, 1, 10**9]) if is_time and dice.random() < 0.5 else dice.choice(NUMBERS)
            )
    if name.startswith("signal"):
        return dice.choice([KEY, KEY, *KEYS])
    return {"sourceId": "s1", "source": "count", "shot": "1"}.get(name) or dice.choice(["default", "a"])


def schema_of(command):
    """As a client sends it: with the fields of a nested model in that model's place."""
    whole, properties = command.model_json_schema(by_alias=False), {}
    for part in whole.get("$defs", {}).values():
        part["properties"] = {wire_name(name): each for name, each in part["properties"].items()}
    for field in wire_fields(command):
        if Wire.FLAT in field.marks:
            inner = field.annotation.model_json_schema()["properties"]
            properties |= {each.name: inner[each.attribute] for each in wire_fields(field.annotation)}
        else:
            properties[field.name] = whole["properties"][field.attribute]
    required = [field.name for field in command.client_fields() if field.default is NO_DEFAULT]
    return {**whole, "properties": properties, "required": required}


def catch_up(client):
    """A plain `ping` would not do, since the commands before it include others."""
    mark = client.send("hello", reqId="caught up")
    client.wait("hello", mark, lambda event: event.get("reqId") == "caught up")
    client.events.clear()


def fuzz(run_dir):
    schemas = {kind: schema_of(found) for kind, found in COMMANDS.items()}
    with CountingProducer(1e4) as producer:
        hub = RunningHub(Path(run_dir), f"--source=count={producer.addr}", history_bytes=2**26, max_sources=2)
        try:
            with WebSocketClient(hub.url) as client:
                wait_until(lambda: client.zoom(KEY).get("signals", {}).get(KEY, {}).get("v"))
                pids = {each["pid"] for each in hub.status()["processes"]}
                for seed in rounds(2000):
                    kind = (dice := Random(seed)).choice(sorted(schemas))
                    fields = fitting(schemas[kind], kind, schemas[kind].get("$defs", {}), dice)
                    text = json.dumps({"type": kind, **fields})
                    if dice.random() < 0.05:
                        text = mutated(text.encode(), dice).decode(errors="replace")
                    client.send_raw(text)
                    if seed % 50 == 0:
                        catch_up(client)
                catch_up(client)
                counters = client.counters()
                count = len(client.trace(KEY, n=100)["v"])
            assert counters["bad_commands"] + counters["refused_commands"] < 0.7 * len(rounds(2000))
            assert "Traceback" not in hub.logs(), hub.logs()
            assert counters["internal_errors"] == 0
            assert pids <= {each["pid"] for each in hub.status()["processes"]}
            assert count > 50
        finally:
            hub.stop()


def test_no_command_harms_any_process(tmp_path):
    """In a namespace, since a command may name any host."""
    run_in_namespace(fuzz, tmp_path, timeout_s=110 * max(SCALE, 1))
