"""The UDPSenders that a MARTe2 application's cfg declares, and what each of them sends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from pipeline.wire.bare import DEFAULT_SENDER_PORT, BareSignal, check_layout, check_signal
from pipeline.wire.cfg import CfgError, Leaf, Node

Value = TypeVar("Value", str, int)


@dataclass(frozen=True)
class UdpSender:
    address: str
    """Where it sends to, as the cfg has it."""
    port: int
    signals: tuple[BareSignal, ...]
    writers: int
    """How many GAMs each send a datagram a cycle; 0 in IndependentThread mode, where cycles come whole."""


class Declaration(NamedTuple):
    """It is read only on request, so that a fault in one sender does not keep another from being used."""

    node: Node
    ancestors: tuple[Node, ...]

    @property
    def name(self) -> str:
        return self.node.name

    def read(self) -> UdpSender:
        """Raises CfgError."""
        node, outputs = self.node, self._outputs()
        _check_name(node)
        port = _whole_number(leaf) if (leaf := _leaf(node, "Port")) else DEFAULT_SENDER_PORT
        if leaf and not 1 <= port <= 65535:
            raise CfgError(leaf.line, f"Port must be from 1 to 65535, not {port}")
        mode = _text(node, "ExecutionMode") or "IndependentThread"
        if mode not in ("IndependentThread", "RealTimeThread"):
            raise CfgError(
                node.line, f"ExecutionMode is {mode[:40]!r}; write IndependentThread or RealTimeThread"
            )
        writers = max(len(outputs), 1) if mode == "RealTimeThread" else 0
        return UdpSender(_text(node, "Address").strip(), port, _signals(node, outputs), writers)

    def _outputs(self) -> list[list[Node]]:
        """For each GAM that writes to this sender, the output signals with which it does."""
        ancestors = self.ancestors
        at = max((k for k, node in enumerate(ancestors) if _is(node, "RealTimeApplication")), default=0)
        # A GAM names a DataSource by its path below the application's Data node.
        path = ".".join(node.name for node in (*ancestors[at + 2 :], self.node))
        default = _text(ancestors[at + 1], "DefaultDataSource") if len(ancestors) > at + 1 else ""
        outputs = (
            [signal for signal in _children(node) if (_text(signal, "DataSource") or default) == path]
            for node, _ in _descendants(ancestors[at])
            if node.name == "OutputSignals"
        )
        return [signals for signals in outputs if signals]


def find_senders(root: Node) -> list[Declaration]:
    return [Declaration(node, ancestors) for node, ancestors in _descendants(root) if _is(node, "UDPSender")]


def _signals(sender: Node, outputs: list[list[Node]]) -> tuple[BareSignal, ...]:
    listed = sender.get("Signals")
    if not isinstance(listed, Node) or not _children(listed):
        raise CfgError(sender.line, f"{sender.name} lists no Signals, so their order is unknown; list them")
    written: dict[str, list[Node]] = defaultdict(list)
    for output in (output for signals in outputs for output in signals):
        written[_text(output, "Alias") or output.name].append(output)
    signals = tuple(_signal(node, written.pop(node.name, [])) for node in _children(listed))
    for name, (output, *_) in written.items():
        raise CfgError(
            output.line, f"{name[:80]!r} is not among the Signals of {sender.name}; add it, or mend the Alias"
        )
    try:
        check_layout(signals)
    except ValueError as error:
        raise CfgError(listed.line, str(error)) from None
    return signals


def _signal(node: Node, outputs: list[Node]) -> BareSignal:
    _check_name(node)
    type_name = _agreed([node, *outputs], "Type", Leaf.text)
    if type_name is None and _children(node):
        raise CfgError(node.line, f"{node.name} is structured; list its members as signals of their own")
    if type_name is None:
        raise CfgError(node.line, f"{node.name} has no Type, here or on a GAM that writes it; give it one")
    elements = _agreed([node, *outputs], "NumberOfElements", _whole_number)
    signal = BareSignal(node.name, type_name, 1 if elements is None else elements)
    try:
        check_signal(signal)
    except ValueError as error:
        raise CfgError(node.line, str(error)) from None
    return signal


def _check_name(node: Node) -> None:
    if not node.name.isprintable():
        raise CfgError(node.line, f"the name {node.name[:80]!r} is not printable; save the file as UTF-8")


def _agreed(nodes: list[Node], name: str, read: Callable[[Leaf], Value]) -> Value | None:
    """What the sender and its GAMs say of one signal. An expression matters only if none gives a value."""
    leaves = [leaf for node in nodes if (leaf := _leaf(node, name))]
    if not leaves:
        return None
    first, *others = [leaf for leaf in leaves if not leaf.is_expression] or leaves
    for other in others:
        if read(other) != read(first):
            raise CfgError(
                other.line, f"the {name} of {nodes[0].name} differs from that on line {first.line}; mend one"
            )
    return read(first)


def _descendants(node: Node, ancestors: tuple[Node, ...] = ()) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    ancestors = (*ancestors, node)
    for child in _children(node):
        yield child, ancestors
        yield from _descendants(child, ancestors)


def _children(node: Node) -> list[Node]:
    return [entry for entry in node if isinstance(entry, Node)]


def _is(node: Node, class_name: str) -> bool:
    """A class may be written after its library, as in UDP::UDPSender."""
    leaf = node.get("Class")
    return isinstance(leaf, Leaf) and str(leaf.value).rpartition("::")[2] == class_name


def _leaf(node: Node, name: str) -> Leaf | None:
    if isinstance(entry := node.get(name), Node):
        raise CfgError(entry.line, f"{name} takes a value, not a node")
    return entry


def _text(node: Node, name: str) -> str:
    return leaf.text() if (leaf := _leaf(node, name)) else ""


def _whole_number(leaf: Leaf) -> int:
    if not isinstance(number := leaf.number(), int):
        raise CfgError(leaf.line, f"{leaf.name} takes a whole number, not {number}")
    return number
