"""Errors whose message is a sentence for the user: what happened, to which file, what to do."""

import logging
from collections.abc import Collection


class TPMILError(Exception):
    """The base of every error that bad input can cause. It is shown without a traceback.

    The `hint` names options, so the commands and Python show it and the app does not.
    """

    status = "failed"
    """The status of a slide that meets this error."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".rstrip())
        self.message, self.hint = message, hint

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, which would bury the sentence."""
        return [f"TPMILError: {self}"]


class BadOption(TPMILError):
    """An argument is unknown or out of range. A command then ends with status 2."""


class NoScale(TPMILError):
    """The slide has no believable scale, and the user has given none."""

    status = "no_scale"


class TooCoarse(TPMILError):
    """The scan lacks the detail that the model needs."""

    status = "too_coarse"


class NoTissue(TPMILError):
    """The slide was read, and holds nothing to analyse."""

    status = "no_tissue"


class DeviceError(TPMILError):
    """The GPU is at fault and not the slide, which another process may well be able to encode."""

    status = "device_error"


class UnreadableRegion(TPMILError):
    """Part of a slide is damaged. The rest may still be read."""


def check_version(name: str, written: int, known: int) -> None:
    """Refuse a file or folder whose format is later than this release knows."""
    if written > known:
        raise TPMILError(f"{name} was written by a newer TPMIL. Upgrade to read it.")


def check_option(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise BadOption(f"The {name} “{value}” is not one of {', '.join(map(str, choices))}.")


def explain(error: Exception) -> str:
    """What to tell the user. An error that nobody foresaw is logged with its traceback."""
    if isinstance(error, TPMILError):
        return error.message
    if isinstance(error, OSError):
        reason = error.strerror or error
        return f"{error.filename or 'A file'} could not be read or written: {reason}."
    logging.getLogger("tpmil").error("An unexpected error", exc_info=error)
    return f"Something went wrong ({type(error).__name__}). The terminal has the details."
