"""How good a model is, told to a pathologist: in counts of slides."""

from dataclasses import dataclass

from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.cohort.sheets import NO_PATIENTS
from tpmil.evaluation.results import Evaluation
from tpmil.evaluation.sites import site_caution
from tpmil.phrases import counted, listed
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


def account_of(run: Evaluation, remedy_for_sites: str, knows_patients: bool = True) -> Account:
    classes, scores = _by_class(run), run.metrics["by_slide"]
    right, slides = sum(each.found for each in classes), len(run.slides)
    balanced, constant = scores["balanced_accuracy"], scores["commonest"]
    headline = f"It classified {right:,} of {counted(slides, 'slide')} correctly"
    text = [
        f"That is {percent(right / slides)}, where always answering “{constant['class']}” would "
        f"get {percent(constant['accuracy'])}. Each slide was tested by a model that had not seen "
        f"{'its patient' if knows_patients else 'it'}"
        f"{' or its hospital' * bool(run.sites_held_out)}.",
        _outlook(scores["accuracy"], run.metrics["patients"]),
    ]
    cautions = [] if knows_patients else [NO_PATIENTS]
    # With uneven classes, a count that sounds good can come from always giving one answer.
    least = balanced["value"] if balanced["low"] is None else balanced["low"]
    if least <= constant["balanced_accuracy"]:
        headline, text = "It was not clearly better than guessing", [f"{headline}.", *text]
        cautions.append("Check the labels, or try more patients or another encoder.")
    if missed := [f"“{each.name}”" for each in classes if 2 * each.found < each.slides]:
        cautions.append(
            f"It missed most slides of {listed(missed)}, so another answer does not rule "
            f"{'that' if len(missed) == 1 else 'these'} out."
        )
    if run.metrics["patients"] < FEW_PATIENTS:
        cautions.append(TOO_FEW)
    if not run.sites_held_out:
        cautions.append(site_caution(run.metrics.get("site_alone"), False, remedy=remedy_for_sites))
        text.append("It may do worse on slides from another hospital or scanner.")
    return Account(headline, " ".join(filter(None, text)), classes, list(filter(None, cautions)))


def _by_class(run: Evaluation) -> list[ClassAccount]:
    counts, classes = run.confusion(), []
    for name, calls in counts.iterrows():
        wrong = calls.drop(name)
        rival = wrong.idxmax() if wrong.any() else ""
        classes.append(ClassAccount(name, calls.sum(), calls[name], counts[name].sum(), rival))
    return classes


def _outlook(accuracy: dict[str, float | None], patients: int) -> str:
    """The 95% interval. Resampling has none for a perfect score, which gets the exact binomial."""
    low, high = accuracy["low"], accuracy["high"]
    if low is not None and high is not None:
        return f"On other patients like these, expect between {percent(low)} and {percent(high)}."
    least = percent(0.025 ** (1 / patients))
    text = f"It can still make mistakes: on other patients like these, expect {least} or more."
    return text * (accuracy["value"] == 1)
