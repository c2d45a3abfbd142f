"""Which slides a sheet labels, and with which classes. It takes only the slides' names."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tpmil.cohort.sheets import Sheet
from tpmil.errors import TPMILError
from tpmil.model.model import NEGATIVE
from tpmil.names import name_key
from tpmil.phrases import counted, listed


@dataclass(frozen=True)
class Roster:
    """`rows` are those of the `sheet` whose slide is there, in the order of their IDs.

    The sheet has its IDs spelt like the slides'. `notes` include the sheet's own.
    """

    sheet: Sheet
    rows: pd.DataFrame
    classes: tuple[str, ...]
    normal_class: str | None
    notes: tuple[str, ...]


def match_slides(
    sheet: Sheet,
    names: Collection[str],
    folder: Path,
    normal_class: str | None = None,
    kind: str = "feature file",
    unusable: Collection[str] = (),
) -> Roster:
    """Match a sheet to the IDs of a folder's files, which messages call by their `kind`.

    The `unusable` files are left out without a note, since the caller knows why.
    """
    if not names:
        raise TPMILError(f"There are no {kind}s in {folder}.")
    sheet = sheet.matched_to(names)
    rows = sheet.rows[~sheet.rows.slide_id.isin(unusable)]
    if rows.empty:
        raise TPMILError(
            " ".join(["No row of the sheet has both a slide and a label.", *sheet.notes])
        )
    found = rows.slide_id.isin(names)
    if not found.any():
        raise TPMILError(
            f"No slide of the sheet ({listed(rows.slide_id, 2)}) has a {kind} in {folder}, "
            f"which holds {listed(names, 2)}."
        )
    explained = {*rows.slide_id, *sheet.left_out, *unusable}
    notes = [
        f"Left out {counted(len(slides), noun)} {reason}: {listed(slides)}."
        for slides, noun, reason in (
            (rows.slide_id[~found], "labelled slide", f"with no {kind}"),
            (sorted(set(names) - explained), kind, "that the sheet does not list"),
        )
        if len(slides)
    ]
    rows = rows[found].sort_values("slide_id")
    classes = tuple(sorted(set(rows.label)))
    if len(classes) < 2:
        raise TPMILError(
            f"Every labelled slide with a {kind} is “{classes[0]}”. Training needs two classes."
        )
    return Roster(sheet, rows, classes, _normal(classes, normal_class), (*sheet.notes, *notes))


def _normal(classes: tuple[str, ...], normal_class: str | None) -> str | None:
    """The normal class as the sheet spells it."""
    spelling = {name_key(name): name for name in classes}
    normal = spelling.get(name_key(normal_class or ""))
    if normal_class is not None and normal is None:
        raise TPMILError(
            f"The normal class “{normal_class}” is none of the classes {listed(classes)}."
        )
    if (clash := spelling.get(NEGATIVE)) not in (None, normal):
        raise TPMILError(
            f"The class “{clash}” has the name of the prototype for normal tissue. If its slides "
            "hold no tumour, make it the normal class; otherwise rename it.",
            f"To make it the normal class, pass --normal-class {clash}.",
        )
    return normal
