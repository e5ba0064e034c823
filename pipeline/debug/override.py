"""A force in effect. It keeps what the loop last wrote, to give back to a signal that is seldom written."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from pipeline.debug.variables import Variable


class _ForcedInt(int):
    """Python has one object for each small int, so a write of the forced number itself would go unseen."""


class Override:
    def __init__(self, variable: Variable, forced: Any) -> None:
        self._variable, self.forced, self._own = variable, forced, variable.value
        self._impose()

    def apply(self) -> None:
        if self._note_write():
            self._impose()

    def release(self) -> None:
        self._note_write()
        self._variable.value = self._own

    def _impose(self) -> None:
        if self._variable.shape:
            self._imposed = self.forced.copy()
        else:
            self._imposed = _ForcedInt(self.forced) if isinstance(self.forced, int) else self.forced
        self._variable.value = self._imposed

    def _note_write(self) -> bool:
        """Returns whether the loop has written to the signal since the force was imposed."""
        value = self._variable.value
        if value is not self._imposed:
            self._own = value
            return True
        if not self._variable.shape or value.tobytes() == self.forced.tobytes():
            return False
        bits = f"u{value.itemsize}"  # So that NaN equals itself.
        with suppress(Exception):  # The loop may have stored anything, and being watched must not end it.
            # It wrote into the array that it was given. The other elements are the force's, not its own.
            # Its own array stays the same object if it can, since the loop may hold views of it.
            own = np.require(self._own, value.dtype, "W")
            self._own = own if own.shape == value.shape else own.reshape(value.shape)
            np.copyto(self._own, value, where=value.view(bits) != self.forced.view(bits))
        return True
