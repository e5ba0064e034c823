"""Every kind of pane. To add one, write its module and list it here."""

from __future__ import annotations

from pipeline.viewer.panes.kind import PaneKind
from pipeline.viewer.panes.profile import ProfileKind
from pipeline.viewer.panes.spectrum import SpectrumKind
from pipeline.viewer.panes.time import TimeKind

KINDS: dict[str, PaneKind] = {kind.name: kind for kind in (TimeKind(), ProfileKind(), SpectrumKind())}
"""In the order of the menus."""
