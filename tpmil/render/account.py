"""How good a model is, told to a pathologist: in counts of slides, and without the acronyms."""

from dataclasses import dataclass

from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.evaluation.results import Evaluation
from tpmil.evaluation.sites import site_caution
from tpmil.phrases import counted
from tpmil.render.wording import percent


@dataclass(frozen=True)
class ClassAccount:
    """Of its `slides`, it `found` so many. `called` slides were said to be of it."""

    name: str
    slides: int
    found: int
    called: int
    mistaken_for: str


@dataclass(frozen=True)
class Account:
    headline: str
    text: str
    classes: list[ClassAccount]
    cautions: list[str]


def account_of(run: Evaluation, remedy_for_sites: str) -> Account:
    counts, classes = run.confusion(), []
    for name, calls in counts.iterrows():
        wrong = calls.drop(name)
        rival = wrong.idxmax() if wrong.any() else ""
        classes.append(ClassAccount(name, calls.sum(), calls[name], counts[name].sum(), rival))
    right, slides = sum(each.found for each in classes), len(run.slides)
    scores, patients = run.metrics["by_slide"], run.metrics["patients"]
    accuracy, constant = scores["accuracy"], scores["commonest"]
    text = [
        f"That is {percent(right / slides)}, where always answering “{constant['class']}” would "
        f"get {percent(constant['accuracy'])}. Each slide was tested by a model that had not seen "
        f"its patient{' or its hospital' * bool(run.sites_held_out)}."
    ]
    if accuracy["low"] is not None:
        text.append(
            f"On other patients like these, expect between "
            f"{percent(accuracy['low'])} and {percent(accuracy['high'])}."
        )
    elif right == slides:
        text.append("No mistake among so few does not mean that it will make none.")
    cautions, balanced = [], scores["balanced_accuracy"]
    least = balanced["value"] if balanced["low"] is None else balanced["low"]
    if least <= constant["balanced_accuracy"]:
        cautions.append(
            "Its answers do not tell these classes apart: guessing could score as well. "
            "Check the labels, or try more patients or another encoder."
        )
    cautions += [
        f"It missed most of the “{each.name}” slides, so another answer does not exclude that."
        for each in classes
        if 2 * each.found < each.slides
    ]
    if patients < FEW_PATIENTS:
        cautions.append(TOO_FEW)
    if not run.sites_held_out:
        alone = run.metrics.get("site_alone")
        cautions.append(site_caution(alone, False, remedy=remedy_for_sites))
        text.append("It may do worse on slides from another hospital or scanner.")
    headline = f"It called {right:,} of {counted(slides, 'slide')} right"
    return Account(headline, " ".join(text), classes, list(filter(None, cautions)))
