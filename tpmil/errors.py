"""Errors whose message is a sentence for the user: what happened, to which file, what to do."""


class TPMILError(Exception):
    """The base of every error that bad input can cause. It is shown without a traceback."""


class NoScale(TPMILError):
    """The slide has no believable scale, and the user has given none."""


class NoTissue(TPMILError):
    """The slide was read, and holds nothing to analyse."""


class UnreadableRegion(TPMILError):
    """Part of a slide is damaged. The rest may still be read."""


def check_version(name: str, written: int, known: int) -> None:
    """Refuse a file or folder whose format is later than this release knows."""
    if written > known:
        raise TPMILError(f"{name} was written by a newer TPMIL. Upgrade to read it.")


def sentence(error: TPMILError | OSError) -> str:
    """What to tell the user. The system's own errors, such as a full disk, need some help."""
    if isinstance(error, TPMILError):
        return str(error)
    return f"{error.filename or 'A file'} could not be read or written: {error.strerror or error}."
