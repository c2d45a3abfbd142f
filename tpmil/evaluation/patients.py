"""The one rule by which a patient's slides give the patient's answer. It never reads a label."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tpmil.errors import TPMILError
from tpmil.model.calibration import LIST_SEPARATOR, is_listed
from tpmil.model.run import PATIENTS
from tpmil.names import name_key
from tpmil.tables import probability_columns, write_table

_HEADER = b"case_id,slides,slides_used,"


def patient_table(
    predictions: pd.DataFrame, classes: Sequence[str], normal_class: str | None = None
) -> pd.DataFrame:
    """A row for each patient, and for each fold that tested them, from a table of predictions.

    Unfamiliar slides count only for a patient who has no other, who is then unfamiliar too.
    """
    columns = probability_columns(classes)
    keys = ["case_id", *predictions.columns.intersection(["fold"])]
    slides = predictions.reindex(columns=[*keys, "label", "status", "not_ruled_out", *columns])
    slides = slides[slides.case_id != ""]
    chances = slides[columns].to_numpy(float)
    labels, statuses, lists = (
        slides[name].to_numpy(str, na_value="") for name in ("label", "status", "not_ruled_out")
    )
    scored, rows = ~np.isnan(chances).any(1), []
    for own in slides.groupby(keys).indices.values():
        familiar = own[scored[own] & (statuses[own] != "unfamiliar")]
        used = familiar if len(familiar) else own[scored[own]]
        row = {key: slides[key].iloc[own[0]] for key in keys} | {
            "slides": len(own),
            "slides_used": len(used),
            "label": _label(labels[own], normal_class),
        }
        if len(familiar):
            is_whole = len(used) == len(own) and not {"partial", "sample"} & {*statuses[own]}
            row["status"] = "ok" if is_whole else "partial"
        else:
            row["status"] = "unfamiliar" if len(used) else "failed"
        if len(used):
            combined = _combine(chances[used], classes, normal_class)
            row |= dict(zip(columns, combined, strict=True))
            row |= _verdict(combined, lists[used], classes, normal_class) if len(familiar) else {}
        rows.append(row)
    given = [name for name in ("fold", "label") if name in predictions]
    order = ["case_id", "slides", "slides_used", *given, "prediction", *columns]
    return pd.DataFrame(rows, columns=[*order, "not_ruled_out", "status"])


def check_patients_file(out: Path) -> None:
    """patients.csv is also a likely name for a clinical table, which must not be overwritten."""
    if (path := out / PATIENTS).exists() and not _is_ours(path):
        raise TPMILError(
            f"{path} would be overwritten by results. Move it, or choose another folder."
        )


def write_patients(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    normal_class: str | None,
    out: Path,
    caution: str = "",
) -> None:
    """Write patients.csv if any slide's patient is known. Otherwise remove an earlier one.

    The model's `caution`, if it has one, stands beside each verdict.
    """
    if names_patients(predictions):
        table = patient_table(predictions, classes, normal_class)
        if caution:
            table["message"] = np.where(table.prediction.notna(), caution, "")
        write_table(table.drop_duplicates("case_id"), out / PATIENTS)
    elif _is_ours(out / PATIENTS):
        (out / PATIENTS).unlink()


def names_patients(predictions: pd.DataFrame) -> bool:
    """A slide without a known patient has no case_id, or stands as its own."""
    return bool(((predictions.case_id != "") & (predictions.case_id != predictions.slide_id)).any())


def _combine(
    slides: NDArray[np.float64], classes: Sequence[str], normal_class: str | None
) -> NDArray[np.float64]:
    """The mean, except that a patient is only as normal as their least normal slide."""
    combined = slides.mean(0)
    if normal_class is not None and len(slides) > 1:
        normal = classes.index(normal_class)
        combined[normal], least = 0, slides[:, normal].min()
        combined *= (1 - least) / (combined.sum() or 1)
        combined[normal] = least
    return combined


def _verdict(
    combined: NDArray[np.float64],
    lists: NDArray[np.str_],
    classes: Sequence[str],
    normal_class: str | None,
) -> dict[str, Any]:
    """One slide is enough to keep a tumour class on the list, and to take the normal one off it."""
    first, *others = (classes[k] for k in np.argsort(-combined, kind="stable"))
    kept = [
        name
        for name in others
        if (all if name == normal_class else any)(is_listed(name, each) for each in lists)
    ]
    joined = LIST_SEPARATOR.join([first, *kept]) if all(lists) else ""
    return {"prediction": first, "not_ruled_out": joined}


def _label(labels: NDArray[np.str_], normal_class: str | None) -> str:
    """What the answer is judged against. A tumour outranks normal; two tumours are both named."""
    given = {name_key(label): label for label in labels.tolist() if label}
    tumours = sorted(label for key, label in given.items() if key != name_key(normal_class or ""))
    return LIST_SEPARATOR.join(tumours or given.values())


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(_HEADER)
