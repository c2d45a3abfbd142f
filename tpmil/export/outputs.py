"""The files that can be made of a case, by the app's downloads and `predict --export` alike."""

from collections.abc import Callable
from dataclasses import dataclass

from tpmil.export.case import Case


@dataclass(frozen=True)
class Output:
    """`option` is its name in `--export`. `obstacle` says why a case cannot have it, if so."""

    file: str
    option: str
    title: str
    mime: str
    make: Callable[[Case], bytes]
    obstacle: Callable[[Case], str]


OUTPUTS: tuple[Output, ...] = ()
