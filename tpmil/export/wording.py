"""What the app and the report say about a result, in a pathologist's words."""

from dataclasses import dataclass

from tpmil.analysis import evidence
from tpmil.analysis.result import Analysis
from tpmil.export.case import Case
from tpmil.model.model import METHOD_TITLES, NEGATIVE, Model
from tpmil.training.cohort import FEW_PATIENTS, TOO_FEW

DISCLAIMER = "For research only. Not for diagnosis."
SYNTHETIC = "Synthetic slide: drawn by a program, not taken from a patient."
AREA_CAVEAT = (
    "Each patch counts towards the pattern that it most resembles. This is not a measure of "
    "tumour content."
)
NO_PLACES = "This slide’s features do not say where its patches lie."
NO_PROTOTYPES = (
    "This model was trained without prototypes, so it shows where it looked but not what each "
    "patch resembles."
)


@dataclass(frozen=True)
class Share:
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


def probabilities(case: Case) -> list[Share]:
    """The classes, most probable first."""
    pairs = zip(case.analysis.classes, case.analysis.probabilities.tolist(), strict=True)
    shares = [Share(name, case.colours[name], p, probability(p)) for name, p in pairs]
    return sorted(shares, key=lambda share: -share.fraction)


def areas(case: Case) -> list[Share]:
    """How much of the analysed tissue resembles each prototype."""
    shares = []
    for name, count in evidence.composition(case.analysis).items():
        fraction = count / len(case.analysis)
        amount = f"{count * case.patch_area:,.2f} mm²" if case.patch_area else f"{count:,} patches"
        text = f"{amount} · {percent(fraction)}"
        shares.append(Share(title(name), case.colours[name], fraction, text))
    return shares


def scope(model: Model) -> str:
    """What the model can and cannot say."""
    choices = f"{', '.join(model.classes[:-1])} and {model.classes[-1]}"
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
    return f"Each cell is the mean of the patches that cover it, at {overlap:.0%} overlap."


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
    if about.auc is not None and about.accuracy is not None:
        facts["On held-out slides"] = f"AUC {about.auc:.3f}, accuracy {about.accuracy:.1%}"
    if about.patients and about.patients < FEW_PATIENTS:
        facts["Caution"] = TOO_FEW
    if model.reference is None:
        facts["Unfamiliar slides"] = "Not detected: the model keeps no sample of its training data"
    return facts
