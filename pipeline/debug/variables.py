"""A loop's signals: where each keeps its value, the names that find it, and its values as text and JSON."""

from __future__ import annotations

import math
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from pipeline.debug.protocol import EVERYTHING, unknown_path
from pipeline.errors import PipelineError
from pipeline.producer.signals import MAX_NAME_BYTES, Signal, lengths_of

_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_PREFIXED = re.compile(r"[+-]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_MAX_NUMBER_CHARACTERS = 100
_PATH = re.compile(r"[\w+-]+(\.[\w+-]+){0,31}")
TIME_SIGNAL = "TraceTime"
ROOT = "Root"
_Branch = dict[str, Any]
"""Maps a name to a _Branch, or to a Variable."""


class Variable:
    """One signal of a loop, which reads and writes its `value` like any attribute."""

    __slots__ = ("aliases", "dtype", "elements", "name", "shape", "unit", "value")

    def __init__(self, signal: Signal) -> None:
        self.name, self.unit = signal.name, signal.unit
        self.dtype: np.dtype[Any] = np.dtype(signal.dtype).newbyteorder("<")
        self.shape = lengths_of(signal)
        self.elements = math.prod(self.shape)
        self.aliases: tuple[str, ...] = ()
        self.value: Any = np.zeros(self.shape, self.dtype) if self.shape else self.dtype.type(0).item()

    def __repr__(self) -> str:
        return f"<signal {self.name} = {self.value!r}>"


class Registry:
    """A loop's signals, their aliases in its stages, and the tree of objects that their dotted names make.

    A declaration that is refused leaves it unchanged.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held by the caller, for a whole declaration or command. No hook takes it."""
        self.variables: list[Variable] = []
        self._root: _Branch = {}
        self._stages: set[str] = set()
        self._by_name: dict[str, Variable] = {}
        self._by_suffix: dict[str, dict[Variable, None]] = defaultdict(dict)

    @property
    def version(self) -> int:
        """It rises with each declaration."""
        return len(self.variables) + len(self._stages)

    def add_signal(self, variable: Variable) -> None:
        longest = variable.name + f"[{variable.elements - 1}]" * bool(variable.shape)
        if len(longest.encode()) > MAX_NAME_BYTES or re.fullmatch(rf"{TIME_SIGNAL}[0-9of]*", variable.name):
            raise PipelineError(
                f"a trace cannot be named {longest!r}; use up to {MAX_NAME_BYTES} bytes, not {TIME_SIGNAL}"
            )
        _require_path(variable.name)
        self._require_free(variable.name)
        self.variables.append(variable)
        self._enter(variable.name, variable)

    def add_stage(self, path: str, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        _require_path(path)
        self._require_free(path, may_be_object=path not in self._stages)
        aliases: dict[str, Variable] = {}
        for side, variables in (("In", inputs), ("Out", outputs)):
            for variable in variables:
                if not isinstance(variable, Variable) or self._by_name.get(variable.name) is not variable:
                    raise PipelineError(f"stage {path} lists {variable!r:.60}; give what `signal` returned")
                alias = f"{path}.{side}.{variable.name.rpartition('.')[2]}"
                if aliases.setdefault(alias, variable) is not variable:
                    raise PipelineError(f"two signals would have the alias {alias}; rename one")
        aliases = {alias: variable for alias, variable in aliases.items() if alias != variable.name}
        for alias in aliases:
            self._require_free(alias)
        self._stages.add(path)
        self._branch(path.split("."))
        for alias, variable in aliases.items():
            variable.aliases += (alias,)
            self._enter(alias, variable)

    def match(self, path: str, *, allow_everything: bool = False) -> list[Variable]:
        """By a whole name; else by the end of names; else by a dotted name that the path ends with."""
        if allow_everything and path == EVERYTHING:
            return list(self.variables)
        if path in self._by_name:
            return [self._by_name[path]]
        if path in self._by_suffix:
            return list(self._by_suffix[path])
        if _PATH.fullmatch(path):
            for suffix in _suffixes(path)[:-1]:
                if suffix in self._by_name:
                    return [self._by_name[suffix]]
        raise unknown_path(path)

    def tree(self) -> dict[str, Any]:
        return {"Name": ROOT, "Class": "Node", "Children": self._children(self._root, "", deep=True)}

    def listing(self, path: str) -> dict[str, Any]:
        node, parts = self._root, path.split(".") if path else []
        if parts[:1] == [ROOT] and ROOT not in node:  # TREE gives the root this name.
            del parts[0]
        for part in parts:
            child = node.get(part)
            if not isinstance(child, dict):
                raise PipelineError(f"unknown path {path!r:.100}: no object has this whole path")
            node = child
        prefix = "".join(f"{part}." for part in parts)
        return {"Path": path, "Children": self._children(node, prefix, deep=False)}

    def _children(self, node: _Branch, prefix: str, *, deep: bool) -> list[dict[str, Any]]:
        children: list[dict[str, Any]] = []
        for name, child in node.items():
            if isinstance(child, Variable):
                children.append({"Name": name, "Class": "Signal", "Signal": child.name})
                continue
            children.append({"Name": name, "Class": "Stage" if prefix + name in self._stages else "Node"})
            if deep:
                children[-1]["Children"] = self._children(child, f"{prefix}{name}.", deep=True)
        return children

    def _require_free(self, path: str, *, may_be_object: bool = False) -> None:
        node: Any = self._root
        for part in path.split("."):
            if isinstance(node, Variable):
                raise PipelineError(f"{path} would lie inside the signal {node.name}; choose another name")
            node = node.get(part)
            if node is None:
                return
        if isinstance(node, Variable) or not may_be_object:
            raise PipelineError(f"{path} is taken; give each signal and stage its own name")

    def _branch(self, parts: Sequence[str]) -> _Branch:
        node = self._root
        for part in parts:
            node = node.setdefault(part, {})
        return node

    def _enter(self, name: str, variable: Variable) -> None:
        *parents, leaf = name.split(".")
        self._branch(parents)[leaf] = self._by_name[name] = variable
        for suffix in _suffixes(name):
            self._by_suffix[suffix][variable] = None


def _require_path(path: str) -> None:
    if not isinstance(path, str) or not _PATH.fullmatch(path):
        raise PipelineError(
            f"{path!r} cannot name a signal or a stage; use letters, digits, _, + and -,"
            " with dots between the parts, as in App.Data.Speed"
        )


def _suffixes(path: str) -> list[str]:
    """Longest first."""
    parts = path.split(".")
    return [".".join(parts[first:]) for first in range(len(parts))]


def parse_number(variable: Variable, text: str) -> int | float:
    """One element, as the signal's type holds it."""
    is_float = variable.dtype.kind == "f"
    refusal = f"{variable.name} is {variable.dtype.name}, which"
    if _NOT_FINITE.fullmatch(text):
        if is_float:
            return float(text)
        raise PipelineError(f"{refusal} cannot be {text}")
    if len(text) > _MAX_NUMBER_CHARACTERS or not (_DECIMAL.fullmatch(text) or _PREFIXED.fullmatch(text)):
        raise PipelineError(f"{text!r:.60} is not a number, such as 2, -0.5, 1e-3 or 0xFF")
    exact = Decimal(int(text, 0) if _PREFIXED.fullmatch(text) else text)
    if is_float:
        with np.errstate(over="ignore", under="ignore"):
            rounded = float(variable.dtype.type(float(exact)))
        if math.isinf(rounded):
            largest = float(np.finfo(variable.dtype).max)
            raise PipelineError(
                f"{refusal} has the range {-largest:g} to {largest:g}; {text} is out of range"
            )
        return rounded
    limits = np.iinfo(variable.dtype)
    if not limits.min <= exact <= limits.max:
        raise PipelineError(f"{refusal} has the range {limits.min} to {limits.max}; {text} is out of range")
    if exact != int(exact):
        raise PipelineError(f"{refusal} holds whole numbers, and not {text}")
    return int(exact)


def parse_value(variable: Variable, text: str) -> Any:
    """A number, or for an array one for each element or one for all, with any brackets and commas."""
    if not variable.shape:
        return parse_number(variable, text)
    words = re.findall(r"[^\s,{}\[\]]+", text)
    if len(words) not in (1, variable.elements):
        raise PipelineError(
            f"{variable.name} has {variable.elements} elements, but {len(words)} values were given;"
            " give one for each, or one for all"
        )
    return np.resize(
        np.array([parse_number(variable, word) for word in words], variable.dtype), variable.shape
    )


def as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are text. What is no number at all is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [as_json(element) for element in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))
    return int(value) if isinstance(value, int) and -(2**63) <= value < 2**64 else None
