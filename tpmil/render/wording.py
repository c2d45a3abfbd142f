"""What the app and the report say about a result, in a pathologist's words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tpmil.analysis import evidence
from tpmil.analysis.opinions import Opinions
from tpmil.analysis.review import Review
from tpmil.analysis.scoring import UNCALIBRATED, Analysis
from tpmil.annotations.annotation import Annotation
from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.download import on_disk, supplied_path
from tpmil.features.recipe import Recipe
from tpmil.model.calibration import COVERAGE, PATIENTS_TO_RULE_OUT
from tpmil.model.model import NEGATIVE, Model
from tpmil.phrases import counted
from tpmil.render.map_words import map_words
from tpmil.render.slide_result import SlideResult

DISCLAIMER = "For research only. Not for diagnosis."
SYNTHETIC = "Synthetic slide: drawn by a program, not taken from a patient."
NO_COORDINATES = "This slide’s features do not say where its patches lie."
FIRST_LOOK = (
    "A first look is a preliminary result from a sample of the patches. The whole slide may give a "
    "different one."
)
NO_AREAS = "Areas are not given, since only a sample of the tissue was analysed."
NO_PROTOTYPES = (
    "This model was trained without prototypes, so it shows where it looked but not what each "
    "patch resembles."
)
NO_ATTENTION = "This model makes no prediction, so it has no attention map."
NO_EVIDENCE = "There is no prediction for this slide, so there is no evidence for or against one."
UNCHECKED_BRIEFLY = "The model cannot detect unfamiliar slides"
DEMO_ELSEWHERE = "The demo model was trained on synthetic slides, and does not work on real tissue."


@dataclass(frozen=True)
class BarRow:
    """One row of a bar chart."""

    name: str
    colour: str
    fraction: float
    text: str


def title(prototype: str) -> str:
    return "Other tissue" if prototype == NEGATIVE else prototype


def percent(fraction: float) -> str:
    """Rounding never claims certainty, nor hides that there is some."""
    if 0.995 <= fraction < 1:
        return ">99%"
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def probability(value: float) -> str:
    """A softmax is never quite 0 or 1, even where floating point says so."""
    return percent(min(max(value, 1e-6), 1 - 1e-6))


def probabilities(result: SlideResult) -> list[BarRow]:
    """The classes, most probable first."""
    pairs = zip(result.analysis.classes, result.analysis.probabilities.tolist(), strict=True)
    shares = [BarRow(name, result.colours[name], p, probability(p)) for name, p in pairs]
    return sorted(shares, key=lambda share: -share.fraction)


def areas(result: SlideResult) -> list[BarRow]:
    """How much of the analysed tissue resembles each prototype."""
    if result.analysis.sampled_from:
        return []
    shares = []
    for name, count in evidence.composition(result.analysis).items():
        fraction = count / float(result.analysis.areas.sum(dtype=float))
        amount = (
            f"{count * result.patch_area:,.2f} mm²"
            if result.patch_area
            else f"{count:,.0f} patches"
        )
        text = f"{amount} · {percent(fraction)}"
        shares.append(BarRow(title(name), result.colours[name], fraction, text))
    return shares


def region_area(region: Annotation, mpp: float | None) -> str:
    if not mpp:
        return f"{region.shape.area:,.0f} px²"
    return f"{np.format_float_positional(region.area(mpp), 3, fractional=False, trim='-')} mm²"


def area_note(analysis: Analysis) -> str:
    """What stands under the `areas`, or in their place."""
    if not analysis.prototypes:
        return NO_PROTOTYPES
    if analysis.sampled_from:
        return NO_AREAS
    return map_words(analysis.method).caveat


def areas_heading(model: Model) -> str:
    return "What the tissue resembles" if model.gives_verdict else "Tissue composition"


def sole_slide_note(name: str) -> str:
    return (
        f"Nearly all of this pattern is on one slide, {name}. It may be that slide’s stain, or "
        "tissue that the others lack."
    )


def spots_heading(model: Model) -> str:
    return "Hotspots" if model.gives_verdict else "Typical patches"


def scope(model: Model) -> str:
    """What the model can and cannot say."""
    if not model.gives_verdict:
        return map_words(model.method).no_verdict
    choices = _series(model.classes, "and")
    if len(model.classes) > 6:
        choices = f"its {len(model.classes)} classes"
    if model.normal_class is None:
        return f"This model assumes tumour is present and chooses only between {choices}."
    return f"This model chooses only between {choices}. It cannot recognise any other diagnosis."


def rivals(not_ruled_out: Sequence[str], model: Model) -> list[str]:
    """The classes beside the prediction that this slide leaves open.

    A class that the model can never rule out is on every list, which says nothing of the slide.
    """
    return [name for name in not_ruled_out[1:] if name not in never_ruled_out(model)]


def never_ruled_out(model: Model) -> list[str]:
    if model.calibration is None:
        return list(model.classes)
    pairs = zip(model.classes, model.calibration.thresholds, strict=True)
    return [name for name, threshold in pairs if threshold is None]


def not_ruled_out(names: Sequence[str]) -> str:
    """The sentence that follows a verdict, for its `rivals`."""
    if not names:
        return ""
    return f"{_series(names, 'and')} {'is' if len(names) == 1 else 'are'} not ruled out."


def probability_note(analysis: Analysis, model: Model) -> str:
    """How far the probabilities under a verdict can be taken at their word."""
    if model.calibration is None:
        return UNCALIBRATED
    if analysis.unfamiliar:
        return "The probabilities were calibrated on slides unlike this one."
    note = "Its probabilities are calibrated for a case mix like that of its training slides."
    if few := [name for name in analysis.not_ruled_out[1:] if name in never_ruled_out(model)]:
        note += f" It learnt from too few patients to rule out {_series(few, 'or')}."
    return note


def notices(analysis: Analysis) -> list[str]:
    """What a reader should weigh before trusting the maps."""
    found: list[str] = []
    if not analysis.gives_verdict:
        return found
    # An unfamiliar slide has no prediction for its map to disagree with.
    favoured = None if analysis.unfamiliar else evidence.map_favours(analysis)
    normal = next((name for name in analysis.classes if name not in analysis.prototypes), None)
    shown = normal if favoured == NEGATIVE else favoured
    if favoured and not shown:
        found.append("No tissue resembles any subtype, so the prototype map shows no tumour.")
    elif favoured and shown not in analysis.not_ruled_out:
        seen = "no tissue resembles any subtype"
        if favoured != NEGATIVE:
            seen = f"the map points to {favoured}"
        found.append(
            f"The prototype map and the prediction disagree: the model says {analysis.likeliest}, "
            f"but {seen}."
        )
    if evidence.is_flat(analysis):
        found.append("Attention is flat: no part of this slide weighed much more than another.")
    return found


def export_notes(analysis: Analysis) -> list[str]:
    """What a file must say of itself, since it will be seen without the page that it came from."""
    notes = SYNTHETIC * analysis.synthetic, map_words(analysis.method).no_verdict
    return [*filter(None, notes), *analysis.warnings]


def finer_note(overlap: float) -> str:
    return (
        "This is a finer map: each square is the mean of the patches that cover it, at "
        f"{overlap:.0%} overlap."
    )


def dispute(opinions: Opinions) -> str:
    if not opinions.is_disputed:
        return ""
    return (
        f"The readers disagree on this slide, between {_series(opinions.labels, 'and')}. It gets "
        "no label from the reviews until a reader changes their answer."
    )


def opinion(review: Review) -> str:
    return {
        "agree": f"Agreed: {review.label}",
        "disagree": f"Disagreed: {review.label}, not {review.prediction}",
        "labelled": f"Labelled {review.label}",
        "unsure": "Unsure",
    }[review.verdict]


def provenance(model: Model) -> dict[str, str]:
    """Facts about a model, by heading. What is not known is left out."""
    about, recipe = model.description, model.recipe
    facts = {"Classes": ", ".join(model.classes), "Method": model.method_title}
    if not model.gives_verdict:
        facts = {"Method": map_words(model.method).method}
    facts["Encoder"] = recipe.encoder or "not recorded"
    if recipe.mpp and recipe.patch_size:
        facts["Patches"] = f"{recipe.patch_size} px at {recipe.mpp:.3g} µm/px"
    if about.marked_patches:
        patches = counted(about.marked_patches, "patch")
        facts["Drawn regions"] = f"{patches} on {counted(about.marked_slides, 'slide')}"
    if not model.gives_verdict:
        return facts
    if about.slides and about.patients:
        kind = "synthetic slides" if about.synthetic else f"slides of {about.patients:,} patients"
        facts["Trained on"] = f"{about.slides:,} {kind}"
    if about.sample:
        facts["Sampling"] = (
            f"Trained and scored on up to {about.sample:,} patches of {about.sampled_slides:,} of "
            "its slides, not on all their tissue"
        )
    if not about.synthetic:
        facts |= _held_out_scores(model)
    facts |= _calibration_facts(model)
    if about.patients and about.patients < FEW_PATIENTS:
        facts["Caution"] = TOO_FEW
    if model.is_unchecked:
        facts["Unfamiliar slides"] = "Not detected: the model keeps no sample of its training data"
    return facts


def encoder_note(recipe: Recipe) -> str:
    """What it takes for a model with this recipe to analyse slides on this machine."""
    if recipe.gaps:
        return (
            "This model cannot analyse slide images, because the feature files that it was trained "
            f"on did not record their {', '.join(recipe.gaps)}. Press “Add features” on the Slides "
            "page to give it feature files."
        )
    spec = CATALOGUE.get(recipe.encoder or "")
    needs = f"It needs the encoder {recipe.encoder}"
    if spec and on_disk(spec.repository, spec.file):
        return f"{needs}, which is on this machine."
    if spec and spec.gated:
        return (
            f"{needs}, which can be downloaded only with permission: ask for access at "
            f"huggingface.co/{spec.repository}, then sign in on this machine with `hf auth login`."
        )
    if spec and "/" not in spec.repository:
        return f"{needs}. Save its weights as {supplied_path(spec.repository, spec.file)}."
    return f"{needs}, which is downloaded from Hugging Face the first time it is used."


def _held_out_scores(model: Model) -> dict[str, str]:
    about, facts = model.description, {}
    scores = [] if about.auc is None else [f"AUC {about.auc:.3f}"]
    if about.balanced_accuracy is not None:
        scores.append(f"balanced accuracy {about.balanced_accuracy:.1%}")
    elif about.accuracy is not None:  # All that a checkpoint of version 1 records.
        scores.append(f"accuracy {about.accuracy:.1%}")
    if scores:
        facts["On held-out slides"] = ", ".join(scores)
    for key, shares in (
        ("Sensitivity", about.sensitivities),
        ("Positive predictive value", about.predictive_values),
    ):
        if shares:
            facts[key] = _by_class(model.classes, shares)
    if about.commonest_share is not None:
        facts["Accuracy"] = (
            f"{about.accuracy:.1%}, where always answering {about.commonest} scores "
            f"{about.commonest_share:.1%}"
        )
    return facts


def _calibration_facts(model: Model) -> dict[str, str]:
    calibration = model.calibration
    if calibration is None:
        return {"Probabilities": "Uncalibrated: they may be too high or too low"}
    shares = [count / sum(calibration.slides) for count in calibration.slides]
    few, ruling = never_ruled_out(model), []
    if len(few) < len(model.classes):
        ruling.append(
            f"The true class is ruled out on up to about {1 - COVERAGE:.0%} of such slides"
        )
    if few:
        which = f"{_series(few, 'or')} is never" if ruling else "No class is"
        ruling.append(f"{which} ruled out: that takes {PATIENTS_TO_RULE_OUT} patients of a class")
    return {
        "Probabilities": (
            f"Calibrated on {counted(calibration.patients, 'held-out patient')}. They hold for "
            f"similar slides with this case mix: {_by_class(model.classes, shares)}"
        ),
        "Ruling out": ". ".join(ruling),
    }


def _by_class(classes: Sequence[str], shares: Sequence[float | None]) -> str:
    texts = ("not measured" if share is None else percent(share) for share in shares)
    return ", ".join(f"{name} {text}" for name, text in zip(classes, texts, strict=False))


def _series(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
