"""The errors that users see."""


class PipelineError(Exception):
    """Something that a user can mend. The message is one line, naming the cause and the remedy."""


class HubUnavailableError(PipelineError):
    """No hub runs there, or it did not answer in time."""


class UnknownSignalError(PipelineError, LookupError):
    """A key names no signal, or more than one."""


class DebugUnavailableError(PipelineError):
    """No debug service listens there, or it did not answer in time."""
