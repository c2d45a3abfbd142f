"""Which µm/px to believe."""

import math
from dataclasses import dataclass

from tpmil.errors import TPMILError
from tpmil.slides.readers.reader import Header

MIN_MPP, MAX_MPP = 0.05, 50.0
TOLERANCE = 0.02
"""Scales this close count as the same."""

_MPP_AT_1X = 10.0  # By convention 20× is 0.5 µm/px, and 40× is 0.25.


@dataclass(frozen=True)
class Scale:
    mpp: float | None
    note: str = ""


def check_given(mpp: float | None) -> None:
    if mpp is not None and not _believable(mpp):
        raise TPMILError(
            f"A scale of {mpp:g} µm/px is not believable: give one from {MIN_MPP:g} to "
            f"{MAX_MPP:g} (a 20× scan is about 0.5)."
        )


def parse_scale(text: str) -> float:
    """A scale as someone typed it, with a decimal point or a decimal comma."""
    try:
        mpp = float(text.replace(",", "."))
    except ValueError:
        raise TPMILError(f"“{text}” is not a number of microns, such as 0.5.") from None
    check_given(mpp)
    return mpp


def choose_scale(header: Header, mpp: float | None, fallback_mpp: float | None) -> Scale:
    """In order: the user's correction, the file's own, the user's fallback, the objective's."""
    if mpp is not None:
        return Scale(mpp, f"The scale of {mpp:g} µm/px was given by the user.")
    if header.mpp is None:
        fault = "The file records no scale"
    else:
        across, down = header.mpp
        if not _believable(across):
            fault = f"The file's scale of {across:.4g} µm/px is not believable"
        elif not math.isclose(across, down, rel_tol=TOLERANCE):
            fault = f"The file's pixels of {across:.4g} × {down:.4g} µm are not square"
        else:
            return Scale((across + down) / 2)
    if fallback_mpp is not None:
        return Scale(fallback_mpp, f"{fault}, so the user's {fallback_mpp:g} µm/px is used.")
    power = header.objective_power
    if power and _believable(nominal := _MPP_AT_1X / power):
        return Scale(
            nominal, f"{fault}, so {nominal:.3g} µm/px is taken from its {power:g}× objective."
        )
    return Scale(None, f"{fault}.")


def _believable(mpp: float) -> bool:
    return MIN_MPP <= mpp <= MAX_MPP
