"""From a MARTe2 application's cfg to the settings of a raw UDP source for each of its UDPSenders.

The cfg is read where the user is. A hub only ever gets the settings, which hold no path.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pipeline.errors import PipelineError
from pipeline.protocol.source_settings import LOOPBACK, SourceSettings, ipv4, is_multicast
from pipeline.runtime.files import read_limited
from pipeline.runtime.validation import explain
from pipeline.wire.cfg import naming_file, parse
from pipeline.wire.raw_udp import format_layout
from pipeline.wire.udp_sender import Declaration, UdpSender, check_sender_sizes, find_senders


def marte_sources(
    paths: Sequence[Path],
    settings: Mapping[str, Any],
    *,
    senders: Collection[str] = (),
    listen: str = "",
    taken_labels: Collection[str] = (),
    names: Mapping[str, str] | None = None,
) -> list[SourceSettings]:
    """One for each UDPSender, or for each that `senders` names. It touches no network.

    `settings` are further fields of SourceSettings, and `names` has what the user calls them.
    `listen` is `ADDRESS`, `ADDRESS:PORT`, or a port with or without its colon.
    """
    found = _chosen([(path, each) for path in paths for each in _declarations(path, senders)], senders)
    uses = Counter([*(each.name for _, each in found), *taken_labels])
    sources: dict[tuple[str, str], SourceSettings] = {}
    for path, declaration in found:
        name = declaration.name
        label = name if uses[name] == 1 else f"{path.stem}.{name}"
        with naming_file(path):
            sender = declaration.read()
        try:
            source = SourceSettings.model_validate({"label": label, **_fields(sender, listen), **settings})
        except ValidationError as error:
            raise PipelineError(f"{path}, {name}: {explain(error, names)}") from None
        other = sources.setdefault((source.addr, source.multicast_group), source)
        if other is not source:
            raise PipelineError(
                f"{other.label} and {source.label} would both be heard on {source.addr};"
                " give each its own Port, or choose one sender (--sender)"
            )
    return list(sources.values())


def one_source(addr: str, label: str, settings: Mapping[str, Any], taken: Collection[str]) -> SourceSettings:
    """From the arguments of `Hub.add_source`: fields of SourceSettings, and `marte_cfg` and `sender`."""
    others = dict(settings)
    path = others.pop("marte_cfg", None)
    if path is None:
        try:
            return SourceSettings(addr=addr, label=label, **others)
        except ValidationError as error:
            raise PipelineError(f"bad source {explain(error)}") from None
    sender = others.pop("sender", None)
    senders = [sender] if sender else []
    others |= {"label": label} if label else {}
    found = [] if sender else _declarations(Path(path), senders)
    if len(found) > 1:
        raise PipelineError(f"{path} has several UDPSenders; name the sender, one of {_listed(found)}")
    first, *more = marte_sources([Path(path)], others, senders=senders, listen=addr, taken_labels=taken)
    if more:
        raise PipelineError(f"{path} has several UDPSenders named {sender!r}; rename one")
    return first


def _declarations(path: Path, wanted: Collection[str]) -> list[Declaration]:
    data = read_limited(path)
    if data is None:
        raise PipelineError(f"there is no file {path}; check its name")
    with naming_file(path):
        found = find_senders(parse(data, lambda outline: check_sender_sizes(outline, wanted)))
    if not found:
        raise PipelineError(
            f"{path} has no DataSource of Class UDP::UDPSender; add one, or give a UDPStreamer's address"
        )
    return found


def _chosen(found: list[tuple[Path, Declaration]], names: Collection[str]) -> list[tuple[Path, Declaration]]:
    declarations = [each for _, each in found]
    unknown = sorted(set(names) - {each.name for each in declarations})
    if unknown:
        raise PipelineError(f"no UDPSender is named {unknown[0][:80]!r}; choose from {_listed(declarations)}")
    return [(path, each) for path, each in found if not names or each.name in names]


def _fields(sender: UdpSender, listen: str) -> dict[str, Any]:
    host, _, port = listen.strip().partition(":")
    if host.isdecimal() and not port:
        host, port = "", host
    joins = bool(host) and is_multicast(sender.address)
    if not host:
        address = ipv4(sender.address)
        host = sender.address if address and address.is_loopback else LOOPBACK
    return {
        "addr": f"{LOOPBACK if host == 'localhost' else host}:{port or sender.port}",
        "multicast_group": sender.address if joins else "",
        "marte_signals": format_layout(sender.signals),
        "writers": sender.writers,
        "timer_hz": sender.timer_hz,
        "destination": sender.address,
    }


def _listed(declarations: list[Declaration]) -> str:
    return ", ".join(each.name for each in declarations[:20])
