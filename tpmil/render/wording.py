"""What the app and the report say about a result, in a pathologist's words."""

from dataclasses import dataclass

from tpmil.analysis import evidence
from tpmil.analysis.review import Review
from tpmil.analysis.scoring import Analysis
from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.download import on_disk, supplied_path
from tpmil.features.recipe import Recipe
from tpmil.model.model import METHOD_TITLES, NEGATIVE, Model
from tpmil.render.slide_result import SlideResult

DISCLAIMER = "For research only. Not for diagnosis."
SYNTHETIC = "Synthetic slide: drawn by a program, not taken from a patient."
AREA_CAVEAT = (
    "Each patch counts towards the pattern that it most resembles. This is not a measure of "
    "tumour content."
)
NO_COORDINATES = "This slide’s features do not say where its patches lie."
NO_PROTOTYPES = (
    "This model was trained without prototypes, so it shows where it looked but not what each "
    "patch resembles."
)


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


def scope(model: Model) -> str:
    """What the model can and cannot say."""
    choices = f"{', '.join(model.classes[:-1])} and {model.classes[-1]}"
    if len(model.classes) > 6:
        choices = f"its {len(model.classes)} classes"
    if model.normal_class is None:
        return f"This model assumes tumour is present and chooses only between {choices}."
    return f"This model chooses only between {choices}. It can name nothing else."


def notices(analysis: Analysis) -> list[str]:
    """What a reader should weigh before trusting the maps."""
    found = []
    # An unfamiliar slide has no prediction for its map to disagree with.
    favoured = None if analysis.unfamiliar else evidence.map_favours(analysis)
    if favoured:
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


def finer_note(overlap: float) -> str:
    return f"A refined cell is the mean of the patches that cover it, at {overlap:.0%} overlap."


def opinion(review: Review) -> str:
    return {
        "agree": f"Agreed: {review.label}",
        "disagree": f"Disagreed: {review.label}, not {review.prediction}",
        "labelled": f"Labelled {review.label}",
        "unsure": "Unsure",
    }[review.verdict]


def runner_up_heading(analysis: Analysis) -> str:
    name = evidence.runner_up(analysis)
    favoured = (evidence.lean_to_runner_up(analysis) > 0).any()
    return f"Most in favour of {name}" if favoured else f"Least against {name}"


def provenance(model: Model) -> dict[str, str]:
    """Facts about a model, by heading. What is not known is left out."""
    about, recipe = model.description, model.recipe
    facts = {"Classes": ", ".join(model.classes), "Method": METHOD_TITLES[model.method]}
    facts["Encoder"] = recipe.encoder or "not recorded"
    if recipe.mpp and recipe.patch_size:
        facts["Patches"] = f"{recipe.patch_size} px at {recipe.mpp:.3g} µm/px"
    if about.slides and about.patients:
        kind = "synthetic slides" if about.synthetic else f"slides of {about.patients:,} patients"
        facts["Trained on"] = f"{about.slides:,} {kind}"
    if about.auc is not None and about.accuracy is not None and not about.synthetic:
        facts["On held-out slides"] = f"AUC {about.auc:.3f}, accuracy {about.accuracy:.1%}"
    if about.patients and about.patients < FEW_PATIENTS:
        facts["Caution"] = TOO_FEW
    if model.reference is None:
        facts["Unfamiliar slides"] = "Not detected: the model keeps no sample of its training data"
    return facts


def encoder_note(recipe: Recipe) -> str:
    """What it takes for a model with this recipe to analyse slides on this machine."""
    if recipe.gaps:
        return (
            f"Its training features did not record their {', '.join(recipe.gaps)}, so it cannot "
            "analyse raw slides. Choose a folder of features for them on the Slides page."
        )
    spec = CATALOGUE.get(recipe.encoder or "")
    needs = f"It needs the encoder {recipe.encoder}"
    if spec and on_disk(spec.repository, spec.file):
        return f"{needs}, which is on this machine."
    if spec and spec.gated:
        return (
            f"{needs}, whose download is gated: ask for access at huggingface.co/"
            f"{spec.repository}, then sign in on this machine with `hf auth login`."
        )
    if spec and "/" not in spec.repository:
        return f"{needs}. Save its weights as {supplied_path(spec.repository, spec.file)}."
    return f"{needs}, which is downloaded from Hugging Face the first time it is used."
