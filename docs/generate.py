"""Writes the tables of docs/reference/websocket.md from the schema in pipeline/protocol.

Run `make docs` after changing a command or an event. It replaces what lies between a line
`<!-- commands of MODULE... -->` or `<!-- events of MODULE... -->` and the next `<!-- end -->`.
"""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator

import pipeline.protocol
from pipeline.protocol.queries import Ranged
from pipeline.protocol.results import Trace
from pipeline.protocol.schema import COMMANDS, EVENTS, Command
from pipeline.protocol.source_settings import SOURCE_SETTINGS, SourceSettings
from pipeline.protocol.spelling import NO_DEFAULT, Wire, WireField, is_object, wire_fields, wire_name

PAGE = Path(__file__).parent / "reference" / "websocket.md"
_BLOCK = re.compile(r"(<!-- (commands|events) of ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_COUNTS = {"Length": "characters", "Items": "items"}


def regenerated(page: str) -> str:
    for module in pkgutil.iter_modules(pipeline.protocol.__path__, "pipeline.protocol."):
        import_module(module.name)
    listed: set[type] = set()

    def block(found: re.Match[str]) -> str:
        modules = found[3].split()
        tables = command_table(modules) if found[2] == "commands" else event_tables(modules, listed)
        return f"{found[1]}\n{tables}\n{found[4]}"

    return _BLOCK.sub(block, page)


def command_table(modules: list[str]) -> str:
    rows = []
    for kind in in_source_order(COMMANDS.values(), modules):
        reply = "" if kind.reply_event == "done" else f"`{kind.reply_event}`"
        name = f"`{kind.wire_type}`"
        effect = ("" if kind.is_from_streamhub else "Added. ") + summary(kind)
        rows.append([name, effect, command_fields(kind), reply, kind.right])
    return table(["Command", "Effect", "Fields", "Reply", "Right"], rows)


def event_tables(modules: list[str], listed: set[type]) -> str:
    """The events, and then the objects within them that no earlier table has described."""
    kinds = in_source_order({each.kind for each in EVENTS.values()}, modules)
    listed.update(kinds)
    rows = []
    for kind in kinds:
        names = [name for name, each in EVENTS.items() if each.kind is kind]
        added = "" if EVENTS[names[0]].is_from_streamhub else "Added. "
        rows.append([", ".join(f"`{name}`" for name in names), added + summary(kind), object_fields(kind)])
    commands = in_source_order(COMMANDS.values(), modules)
    replies = [kind.reply_type() for kind in commands if kind.reply_event == "done"]
    parts = [
        part for kind in commands for field in kind.client_fields() for part in objects_in(field.annotation)
    ]
    parts += [part for kind in [*kinds, *replies] for part in objects_in(kind, is_named=False)]
    events = {each.kind for each in EVENTS.values()}
    objects = [part for part in dict.fromkeys(parts) if part not in listed and part not in events]
    listed.update(objects)
    described = [[f"*{kind.__name__}*", summary(kind), object_fields(kind)] for kind in objects]
    tables = [table(["Event", "Meaning", "Fields"], rows), table(["Object", "Meaning", "Fields"], described)]
    return "\n".join(tables if described else tables[:1])


def in_source_order(kinds: Any, modules: list[str]) -> list[Any]:
    by_module = [(kind.__module__.rpartition(".")[2], kind) for kind in kinds]
    own = [
        (modules.index(name), inspect.getsourcelines(kind)[1], kind)
        for name, kind in by_module
        if name in modules
    ]
    return [kind for *_, kind in sorted(own, key=lambda each: each[:2])]


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) + "\n"


# Fields


def command_fields(kind: type[Command[Any]]) -> str:
    lines = ["A [range](#keys-and-ranges)."] if issubclass(kind, Ranged) else []
    for field in kind.client_fields():
        if field.attribute == "shot":
            lines.append("[`shot?`](#reading-a-shot)")
        elif not (issubclass(kind, Ranged) and field.attribute in Ranged.model_fields):
            owner = next(each for each in (kind, *flat_parts(kind)) if field.attribute in each.model_fields)
            facts = [*limits(owner, field), *default(field)]
            is_required = field.default is NO_DEFAULT or owner.model_fields[field.attribute].validate_default
            lines.append(field_line(owner, field, facts, is_optional=not is_required))
    return "<br>".join(lines)


def object_fields(kind: type) -> str:
    lines = []
    for field in wire_fields(kind):
        if Wire.FLAT in field.marks:
            lines.append(f"The fields of *{field.annotation.__name__}*.")
        else:
            lines.append(field_line(kind, field, [], is_optional=Wire.OPTIONAL in field.marks))
    own_way = vars(kind).get("to_wire")
    return "<br>".join([*lines, prose(own_way.__doc__)] if own_way and own_way.__doc__ else lines)


def field_line(owner: type, field: WireField, facts: list[str], *, is_optional: bool) -> str:
    facts = [*filter(None, [type_words(field.annotation)]), *facts]
    line = f"`{field.name}{'?' * is_optional}`" + (f" ({'; '.join(facts)})" if facts else "")
    meaning = field_docstrings(owner).get(field.attribute, "")
    if owner is SourceSettings:
        meaning = meaning or SOURCE_SETTINGS[field.attribute].help.partition("  [")[0]
    return f"{line}: {prose(meaning)}" if meaning else line


def flat_parts(kind: type) -> list[Any]:
    return [field.annotation for field in wire_fields(kind) if Wire.FLAT in field.marks]


def objects_in(annotation: Any, *, is_named: bool = True, seen: tuple[type, ...] = ()) -> Iterator[type]:
    """The classes that a table must describe for this type, outermost first."""
    if annotation is Trace or annotation in seen:
        return
    if is_object(annotation):
        if is_named:
            yield annotation
        for field in wire_fields(annotation):
            yield from objects_in(field.annotation, seen=(*seen, annotation))
    elif get_origin(annotation) is not Literal:
        for part in get_args(annotation):
            yield from objects_in(part, seen=seen)


def type_words(annotation: Any) -> str:
    """Nothing for a number, a string or a boolean, whose name says enough."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in parts)
    if is_object(annotation) and annotation is not Trace:
        events = [name for name, each in EVENTS.items() if each.kind is annotation]
        return f"the fields of `{events[0]}`" if events else f"*{annotation.__name__}*"
    inner = next(filter(None, map(type_words, parts)), "")
    if origin in (list, tuple):
        return "array" if inner in ("", "array") else f"array of {inner}"
    if origin in (Union, UnionType) and sum(part is not NoneType for part in parts) > 1:
        return ""  # Its docstring gives the choices.
    return f"object of {inner}" if origin is dict and inner else inner


def limits(owner: type[BaseModel], field: WireField) -> list[str]:
    notes = owner.model_fields[field.attribute].metadata
    if field.annotation is str and any(isinstance(note, BeforeValidator) for note in notes):
        return []  # A client has stricter limits than these, which its docstring gives.
    properties = owner.model_json_schema(by_alias=False)["properties"]
    schema = properties[field.attribute]
    schema = {
        name: value for option in (*schema.get("anyOf", ())[:1], schema) for name, value in option.items()
    }
    words = {
        "minimum": "at least",
        "exclusiveMinimum": "above",
        "maximum": "at most",
        "exclusiveMaximum": "below",
    }
    # A bound of 2^53 or more is only there so that the number can be stored.
    bounds = {name: schema[name] for name in words if abs(schema.get(name, 2**53)) < 2**53}
    found = [f"{words[name]} {bound:,.12g}" for name, bound in bounds.items()]
    if bounds.keys() == {"minimum", "maximum"}:
        found = [f"{bounds['minimum']:,.12g} to {bounds['maximum']:,.12g}"]
    return found + [
        f"up to {schema[f'max{name}']:,} {unit}" for name, unit in _COUNTS.items() if f"max{name}" in schema
    ]


def default(field: WireField) -> list[str]:
    """Nothing for one that is empty, zero or false."""
    value = field.default
    if value is NO_DEFAULT or not value:
        return []
    return [
        f"by default {'true' if value is True else f'`{value}`' if isinstance(value, str) else f'{value:,g}'}"
    ]


# Docstrings


def summary(kind: type) -> str:
    return prose(inspect.cleandoc(kind.__doc__ or "").partition("\n\n")[0])


def prose(docstring: str) -> str:
    """On one line, with fields under the names that a client knows."""
    text = " ".join(docstring.split()).replace(" * ", " \N{MULTIPLICATION SIGN} ")
    return re.sub(r"`([a-z]+(?:_[a-z]+)+)`", lambda name: f"`{wire_name(name[1])}`", text)


@cache
def field_docstrings(kind: type) -> dict[str, str]:
    """The string under each field of a class, or of its bases. Python itself does not keep those."""
    found = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("pipeline."):
            continue
        try:
            (node,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        except OSError:  # It was made by a function.
            continue
        for field, following in pairwise(node.body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[field.target.id] = ast.literal_eval(following.value)
    return found


if __name__ == "__main__":
    PAGE.write_text(regenerated(PAGE.read_text("utf-8")), "utf-8")
