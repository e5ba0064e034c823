"""A loop's names: its signals, their aliases in its stages, and the tree that they make."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pipeline.debug.protocol import EVERYTHING
from pipeline.debug.variables import Variable
from pipeline.errors import PipelineError
from pipeline.producer.signals import MAX_NAME_BYTES

_PATH = re.compile(r"[\w+-]+(\.[\w+-]+){0,31}")
TIME_SIGNAL = "TraceTime"
ROOT = "Root"

Node = dict[str, Any]
"""Maps a name to a Node, or to a Variable."""


class Registry:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        """Held by the caller, for a whole declaration or command. No hook takes it."""
        self.variables: list[Variable] = []
        self._root: Node = {}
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
        raise PipelineError(f"unknown path {path!r:.100}: no signal's name or alias ends with it")

    def tree(self) -> dict[str, Any]:
        return {"Name": ROOT, "Class": "Node", "Children": self._children(self._root, "", deep=True)}

    def listing(self, path: str) -> dict[str, Any]:
        node, parts = self._root, path.split(".") if path else []
        if parts[:1] == [ROOT] and ROOT not in node:  # TREE gives the root this name.
            del parts[0]
        for part in parts:
            if not isinstance(node := node.get(part), dict):  # type: ignore[assignment]
                raise PipelineError(f"unknown path {path!r:.100}: no object has this whole path")
        prefix = "".join(f"{part}." for part in parts)
        return {"Path": path, "Children": self._children(node, prefix, deep=False)}

    def _children(self, node: Node, prefix: str, *, deep: bool) -> list[dict[str, Any]]:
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
            if (node := node.get(part)) is None:
                return
        if isinstance(node, Variable) or not may_be_object:
            raise PipelineError(f"{path} is taken; give each signal and stage its own name")

    def _branch(self, parts: Sequence[str]) -> Node:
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
