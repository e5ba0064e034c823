"""The changes that the window asks of the hub."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from pipeline.client.hub import Hub
from pipeline.client.trigger import Trigger
from pipeline.protocol.settings import ArrayLayout, Calibration, SignalLayout
from pipeline.protocol.triggers import TriggerSettings, TriggerStatus
from pipeline.runtime.validation import field_error
from pipeline.text import printable
from pipeline.viewer.feed.polling import Poller
from pipeline.viewer.model.catalogue import Entry
from pipeline.viewer.model.levels import Fields, raw_fields
from pipeline.viewer.model.state import ViewState

Result = TypeVar("Result")
Callback = Callable[[Any], object]


class Commands:
    """Sends commands from worker threads, so no method blocks. Callbacks run on the window's thread.

    `complain` is given each refusal that has no other place to go.
    """

    def __init__(self, poller: Poller, state: ViewState, complain: Callable[[str], object]) -> None:
        self._poller, self._state, self._complain = poller, state, complain
        self._is_trigger_restored = state.session.trigger is None
        self._is_restore_due = True
        self._is_setting = False
        self._once_set: Callable[[], object] | None = None
        self.apply_typed: Callable[[str], bool] = lambda _: True
        """Set by the trigger's form, to send what has been typed. If it cannot, it shows this outcome."""
        self.refuse_settings: Callable[[str], object] = complain
        """Told when the hub turns the trigger's settings down."""
        poller.triggered.connect(self._restore_trigger)
        poller.triggered.connect(self._leave_removed_trigger)
        poller.catalogue_changed.connect(self._try_again)

    def send(
        self,
        command: Callable[[Hub], Result],
        done: Callback | None = None,
        failed: Callback | None = None,
        *,
        on: Literal["commands", "recording", "shots", "opening"] = "commands",
    ) -> None:
        """Run it `on` a thread. Each job that waits for the disk has its own, so no stop waits for a shot."""

        def finish(result: Result) -> None:
            self._poller.workers["listing" if on == "commands" else "recorder"].hurry()
            if done:
                done(result)

        self._submit(on, command, finish, failed)

    def _submit(self, on: str, job: Callable[[Hub], object], done: Callback, failed: Callback | None) -> None:
        hub, failed = self._poller.connection.hub, failed or self._complain
        if hub is None or self._state.fault:
            failed(self._state.fault)
        else:
            self._poller.workers[on].submit(partial(job, hub), done, failed)

    # Signals. A private hub forgets these, so the session keeps them.

    def calibrate(self, entry: Calibration, done: Callback, failed: Callback) -> None:
        if self._state.is_private:
            saved = self._state.session.calibrations
            saved[:] = [each for each in saved if each.signal != entry.signal]
            if not entry.is_identity:
                saved.append(entry)
        self.send(lambda hub: hub.calibrate(entry), done, failed)

    def set_layout(self, entry: Entry, layout: ArrayLayout) -> None:
        info, name = entry.info, entry.info.matrix or entry.info.name
        if self._state.is_private:
            saved = self._state.session.layouts
            saved[:] = [each for each in saved if each.signal != name]
            if layout != "burst":
                saved.append(SignalLayout(source=info.source_label, signal=name, layout=layout))
        self.send(lambda hub: hub.set_layout(info.source_id, name, layout))

    # The trigger

    def set_trigger(self, shown: Fields) -> None:
        """From fields in calibrated units. Behind a change that is on its way, only the newest waits."""
        try:
            self._state.draft = TriggerSettings(**raw_fields(shown, self._state.catalogue))
        except ValidationError as error:
            raise field_error(error) from None
        self._is_trigger_restored = True
        if not self._is_setting:
            self._send_draft()

    def act_on_trigger(
        self,
        act: Callable[[Trigger], object],
        done: Callable[[], object] | None = None,
        name: str | None = None,
        failed: Callback | None = None,
    ) -> None:
        """On the chosen one, unless another is named.

        It runs on the thread that polls the triggers, so that no older state arrives after the command's.
        """
        chosen = self._state.session.trigger_name if name is None else name

        def job(hub: Hub) -> list[TriggerStatus]:
            act(hub.trigger(chosen))
            return hub.triggers()

        def adopt(triggers: list[TriggerStatus]) -> None:
            if done:
                done()
            self._poller.adopt_triggers(triggers)

        self._submit("triggers", job, adopt, failed)

    def fire_trigger(
        self, act: Callable[[Trigger], object], done: Callable[[], object], outcome: str
    ) -> None:
        """Arm or force, but only once the hub has taken the settings that are on screen."""
        if not self.apply_typed(outcome):
            return
        if self._state.draft is None:
            self.act_on_trigger(act, done)
        else:
            self._once_set = partial(self.act_on_trigger, act, done)

    def remember_trigger(self) -> None:
        """In the session, unless the session's own has yet to reach the hub."""
        session, status = self._state.session, self._state.trigger
        if self._is_trigger_restored and status.settings.signal:
            is_finished = status.state == "triggered" and (status.stopped or status.settings.mode == "single")
            session.trigger, session.is_armed = status.settings, status.state != "idle" and not is_finished

    def _send_draft(self) -> None:
        sent = self._state.draft
        if sent is None:
            return

        def finish(reason: str = "") -> None:
            self._is_setting = False
            waiting, is_taken = self._once_set, not reason and self._state.draft is sent
            if reason or is_taken or self._state.draft is None:
                self._state.draft = self._once_set = None
                self._poller.triggered.emit()
                self._poller.changed.emit()
            if reason:
                self.refuse_settings(reason)
            elif is_taken and waiting:
                waiting()
            self._send_draft()

        self._is_setting = True
        self.act_on_trigger(lambda trigger: trigger.set(**sent.model_dump()), finish, failed=finish)

    def _leave_removed_trigger(self) -> None:
        state, name = self._state, self._state.session.trigger_name
        # The session's own trigger may be on its way to the hub.
        if not self._is_trigger_restored or state.draft or self._poller.workers["triggers"].unfinished:
            return
        if state.triggers and all(status.name != name for status in state.triggers):
            state.return_to_default_trigger()
            self._complain(
                f"The hub no longer has the trigger {printable(name)}, so this window has turned to default"
            )
            self._poller.changed.emit()

    # What the session brings

    def _restore_trigger(self) -> None:
        """Send the session's trigger to the hub, unless someone has set or armed it there.

        If the hub does not know its signal yet, it is tried again at the next new listing.
        """
        session, status = self._state.session, self._state.trigger
        settings = session.trigger
        if self._is_trigger_restored or not self._is_restore_due or settings is None:
            return
        if status.settings.signal or status.state != "idle":
            self._is_trigger_restored = True
            self._state.navigation.shows_captures |= session.is_armed and status.state != "idle"
            return

        def restore(trigger: Trigger) -> None:
            trigger.set(**settings.model_dump())
            if session.is_armed:
                trigger.arm()

        def done() -> None:
            self._is_trigger_restored = True
            self._state.navigation.shows_captures |= session.is_armed

        self._is_restore_due = False
        self.act_on_trigger(restore, done, failed=lambda _: None)

    def _try_again(self) -> None:
        self._is_restore_due = True
