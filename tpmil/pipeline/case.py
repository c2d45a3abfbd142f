"""A patient's slides in a folder, and the answer that they give together so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.evaluation.patients import patient_table
from tpmil.model.calibration import LIST_SEPARATOR, is_listed
from tpmil.model.model import Model
from tpmil.names import barcode_patient


@dataclass(frozen=True)
class CaseResult:
    """It rests on the `used` slides. `not_ruled_out` begins with the prediction."""

    prediction: str
    probability: float
    not_ruled_out: list[str]
    used: int


def patient_of(record: SlideRecord) -> str:
    return record.case_id or barcode_patient(record.slide_id) or ""


def slides_of_patient(record: SlideRecord, records: Sequence[SlideRecord]) -> list[SlideRecord]:
    """Among them the slide itself, which is alone if its patient is not known."""
    patient = patient_of(record)
    return [each for each in records if patient_of(each) == patient] if patient else [record]


def case_result(outcomes: Sequence[Outcome | None], model: Model) -> CaseResult | None:
    """As in patients.csv. A slide with no result is None, and so is a case with no verdict."""
    slides = pd.DataFrame(
        {
            "case_id": "case",
            "status": outcome.status,
            "not_ruled_out": LIST_SEPARATOR.join(outcome.not_ruled_out),
            **{f"p_{name}": chance for name, chance in outcome.probabilities.items()},
        }
        for outcome in outcomes
        if outcome and outcome.probabilities
    )
    if slides.empty:
        return None
    row = patient_table(slides, model.classes, model.normal_class).iloc[0]
    if pd.isna(row.prediction):
        return None
    listed = [name for name in model.classes if is_listed(name, row.not_ruled_out)]
    others = [name for name in listed if name != row.prediction and row.not_ruled_out]
    chance = float(row[f"p_{row.prediction}"])
    return CaseResult(row.prediction, chance, [row.prediction, *others], int(row.slides_used))
