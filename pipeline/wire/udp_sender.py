"""The UDPSenders that a MARTe2 application's cfg declares, and what each of them sends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pipeline.wire.cfg import CfgError, Leaf, Node
from pipeline.wire.raw_udp import DEFAULT_SENDER_PORT, TYPES, RawSignal, check_layout, check_signal
from pipeline.wire.udps import MAX_DATAGRAM_BYTES

if TYPE_CHECKING:
    from pipeline.wire.cfg_outline import Outline

Value = TypeVar("Value", str, int)

MAX_TIMER_HZ = 1e6
"""Above this, a LinuxTimer's Time stands still."""


@dataclass(frozen=True)
class UdpSender:
    """What a cfg says of one UDPSender: where it sends, and what."""

    address: str
    """Where it sends to, as the cfg has it."""
    port: int
    signals: tuple[RawSignal, ...]
    writers: int
    """How many GAMs each send a datagram a cycle, in the state that has fewest.

    0 in IndependentThread mode, where cycles come whole.
    """
    timer_hz: float
    """The Frequency of the LinuxTimer that paces it; 0 if the cfg does not settle that."""


class Declaration(NamedTuple):
    """A UDPSender's node in a cfg.

    It is read only on request, so that a fault in one sender does not keep another from being used.
    """

    node: Node
    ancestors: tuple[Node, ...]

    @property
    def name(self) -> str:
        return self.node.name

    def read(self) -> UdpSender:
        """Raises CfgError."""
        node, outputs = self.node, self._outputs()
        _check_name(node)
        leaf = _leaf(node, "Port")
        port = _whole_number(leaf) if leaf else DEFAULT_SENDER_PORT
        if leaf and not 1 <= port <= 65535:
            raise CfgError(leaf.line, f"Port must be from 1 to 65535, not {port}")
        mode = _text(node, "ExecutionMode") or "IndependentThread"
        if mode not in ("IndependentThread", "RealTimeThread"):
            raise CfgError(
                node.line, f"ExecutionMode is {mode[:40]!r}; write IndependentThread or RealTimeThread"
            )
        signals, writers = _signals(node, list(outputs.values())), 0
        if mode == "RealTimeThread":
            orders = self._running_orders(outputs.keys())
            writers = min(map(len, orders), default=max(len(outputs), 1))
            signals = _with_writers(signals, [outputs[gam] for gam in max(orders, key=len, default=[])])
        return UdpSender(_text(node, "Address").strip(), port, signals, writers, self._timer_hz())

    @property
    def _application_depth(self) -> int:
        return max(
            (k for k, node in enumerate(self.ancestors) if _is(node, "RealTimeApplication")), default=0
        )

    def _path(self, node: Node, ancestors: tuple[Node, ...]) -> str:
        """A DataSource is named by its path below the application's Data node, and a GAM below Functions."""
        return ".".join(each.name for each in (*ancestors[self._application_depth + 2 :], node))

    def _in_application(self) -> Iterator[tuple[Node, tuple[Node, ...]]]:
        return _descendants(
            self.ancestors[self._application_depth], self.ancestors[: self._application_depth]
        )

    def _gam_signals(self, direction: str, paths: Collection[str]) -> Iterator[tuple[str, list[Node]]]:
        """The path of each GAM that has signals of this direction with these DataSources, and the signals."""
        data = self.ancestors[self._application_depth + 1 :]
        default = _text(data[0], "DefaultDataSource") if data else ""
        for node, ancestors in self._in_application():
            listed = _children(node) if node.name == direction else []
            signals = [each for each in listed if (_text(each, "DataSource") or default) in paths]
            if signals:
                yield self._path(ancestors[-1], ancestors[:-1]), signals

    def _outputs(self) -> dict[str, list[Node]]:
        """For each GAM that writes to this sender, the output signals with which it does."""
        path = self._path(self.node, self.ancestors)
        return dict(self._gam_signals("OutputSignals", [path]))

    def _threads(self) -> Iterator[tuple[Node, str]]:
        """Each, with the path of what holds the threads of its state."""
        for node, ancestors in self._in_application():
            if _is(node, "RealTimeThread"):
                yield node, self._path(ancestors[-1], ancestors[:-1])

    def _running_orders(self, gams: Collection[str]) -> list[list[str]]:
        """For each state that runs any of these GAMs, their order. Empty if two threads of one do."""
        orders: dict[str, list[str]] = {}
        for thread, state in self._threads():
            order = _run_by(thread, gams)
            if order:
                if state in orders:
                    return []
                orders[state] = order
        return list(orders.values())

    def _timer_hz(self) -> float:
        """That of the threads which write to this sender, or else the application's only one."""
        with suppress(CfgError):  # The rate can be measured instead, so nothing is refused for its sake.
            timers = [self._path(*found) for found in self._in_application() if _is(found[0], "LinuxTimer")]
            frequencies_hz = {
                gam: float(leaf.number())
                for gam, signals in self._gam_signals("InputSignals", timers)
                for signal in signals
                if (leaf := _leaf(signal, "Frequency"))
            }
            writers = self._outputs()
            threads = [thread for thread, _ in self._threads() if _run_by(thread, writers)]
            found_hz = {frequencies_hz[gam] for thread in threads for gam in _run_by(thread, frequencies_hz)}
            found_hz = found_hz or set(frequencies_hz.values())
            if len(found_hz) == 1 and 0 < min(found_hz) <= MAX_TIMER_HZ:
                return min(found_hz)
        return 0.0


def find_senders(root: Node) -> list[Declaration]:
    return [Declaration(node, ancestors) for node, ancestors in _descendants(root) if _is(node, "UDPSender")]


def check_sender_sizes(outline: Outline, names: Collection[str]) -> None:
    """Refuse a sender that has too many signals for a datagram: any, or one of those named."""
    for sender in outline.objects("UDPSender", "Signals"):
        if sender.name in (names or [sender.name]) and _cannot_fit(outline, sender.node_count):
            raise CfgError(
                sender.line,
                f"its {sender.node_count:,} signals take more than the {MAX_DATAGRAM_BYTES} bytes"
                " that a datagram holds; send fewer",
            )


def _cannot_fit(outline: Outline, signal_count: int) -> bool:
    """A Type may be on the sender or on a GAM, so the signals are given the smallest in the file."""
    sizes_bytes = {name: RawSignal("", name).size_bytes for name in TYPES}
    if signal_count * max(sizes_bytes.values()) <= MAX_DATAGRAM_BYTES:
        return False
    min_bytes = 0
    for name in sorted(sizes_bytes, key=sizes_bytes.__getitem__):
        count = min(outline.count_text(name), signal_count)
        min_bytes, signal_count = min_bytes + count * sizes_bytes[name], signal_count - count
    return min_bytes + signal_count > MAX_DATAGRAM_BYTES


def _run_by(thread: Node, gams: Collection[str]) -> list[str]:
    """Those of these GAMs that the thread runs, in order. To name a group is to run all that is in it."""
    by_name: dict[str, list[str]] = defaultdict(list)
    for gam in gams:
        for name in accumulate(gam.split("."), "{}.{}".format):
            by_name[name].append(gam)
    leaf = thread.get("Functions")
    names = leaf.texts() if isinstance(leaf, Leaf) and not leaf.is_expression else ()
    return [gam for name in dict.fromkeys(names) for gam in by_name.get(name, ())]


def _with_writers(signals: tuple[RawSignal, ...], outputs: list[list[Node]]) -> tuple[RawSignal, ...]:
    """`outputs` has each GAM's output signals, in the order in which the GAMs run."""
    if len(outputs) < 2:
        return signals
    places = {_written_name(output): place for place, own in enumerate(outputs, 1) for output in own}
    return tuple(signal._replace(writer=places.get(signal.name, 0)) for signal in signals)


def _written_name(output: Node) -> str:
    return _text(output, "Alias") or output.name


def _signals(sender: Node, outputs: list[list[Node]]) -> tuple[RawSignal, ...]:
    listed = sender.get("Signals")
    if not isinstance(listed, Node) or not _children(listed):
        raise CfgError(sender.line, f"{sender.name} lists no Signals, so their order is unknown; list them")
    written: dict[str, list[Node]] = defaultdict(list)
    for output in (output for signals in outputs for output in signals):
        written[_written_name(output)].append(output)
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


def _signal(node: Node, outputs: list[Node]) -> RawSignal:
    _check_name(node)
    type_name = _agreed([node, *outputs], "Type", Leaf.text)
    if type_name is None and _children(node):
        raise CfgError(node.line, f"{node.name} is structured; list its members as signals of their own")
    if type_name is None:
        raise CfgError(node.line, f"{node.name} has no Type, here or on a GAM that writes it; give it one")
    elements = _agreed([node, *outputs], "NumberOfElements", _whole_number)
    signal = RawSignal(node.name, type_name, 1 if elements is None else elements)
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
    entry = node.get(name)
    if isinstance(entry, Node):
        raise CfgError(entry.line, f"{name} takes a value, not a node")
    return entry


def _text(node: Node, name: str) -> str:
    leaf = _leaf(node, name)
    return leaf.text() if leaf else ""


def _whole_number(leaf: Leaf) -> int:
    number = leaf.number()
    if not isinstance(number, int):
        raise CfgError(leaf.line, f"{leaf.name} takes a whole number, not {number}")
    return number
