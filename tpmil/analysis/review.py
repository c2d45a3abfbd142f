"""A person's answer to a prediction."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tpmil.names import name_key

Verdict = Literal["agree", "disagree", "unsure", "labelled"]
"""The last is the reviewer's own class for a slide that has no prediction."""


@dataclass(frozen=True)
class Review:
    """`label` is the class that the reviewer holds the slide to be, and empty when unsure.

    `prediction` is what they were shown, by the model called `model`, whose file has `model_key`.
    A `blind` one was saved while that, the slide's label and others' reviews were hidden.
    """

    slide_id: str
    case_id: str
    verdict: Verdict
    label: str
    note: str
    reviewer: str
    time: datetime
    model: str
    model_key: str
    prediction: str
    blind: bool = False


def verdict_on(prediction: str | None, label: str) -> Verdict:
    """What a reviewer's class, or their lack of one, says of a prediction."""
    if not label:
        return "unsure"
    if not prediction:
        return "labelled"
    return "agree" if name_key(label) == name_key(prediction) else "disagree"
