"""A paper's methods paragraph, written from what a run or a validation recorded."""

from collections.abc import Iterator
from typing import Any

from tpmil.evaluation.metrics import RESAMPLES
from tpmil.evaluation.results import Evaluation
from tpmil.evaluation.summary import scores_by_class, unfamiliar_remark
from tpmil.features.recipe import Recipe
from tpmil.model.calibration import COVERAGE
from tpmil.model.run import Run
from tpmil.phrases import counted, listed

_METHODS = {
    "tpmil": "a gated-attention multiple-instance network with trainable prototypes (TPMIL; Yang "
    "et al., 2023), with the software’s modified training",
    "paper": "a gated-attention multiple-instance network with trainable prototypes, as published "
    "(TPMIL; Yang et al., 2023)",
    "abmil": "a gated-attention multiple-instance network (ABMIL; Ilse et al., 2018)",
    "clam": "a single-branch CLAM network (Lu et al., 2021)",
    "mean": "an L2-penalised logistic regression on each slide’s standardised mean feature, with "
    "the classes weighted equally",
}
_ALL = 1000


def methods_paragraph(evaluation: Evaluation, run: Run, record: dict[str, Any]) -> str:
    """`record` is a run's settings, or a validation's metrics."""
    is_run = evaluation.model == evaluation.path
    version = record.get("provenance", {}).get("versions", {}).get("tpmil")
    return " ".join(
        [
            *_cohort(evaluation, record),
            _features(run.model.recipe),
            *_sampling(evaluation, run, is_run),
            f"Slides were classified by {_METHODS[run.model.method]}.",
            *(_training(evaluation, run, record) if is_run else _validation(run, record)),
            *_statistics(evaluation),
            *([f"The analysis used version {version} of the TPMIL software."] if version else []),
        ]
    )


def _cohort(evaluation: Evaluation, record: dict[str, Any]) -> Iterator[str]:
    slides, sites = evaluation.slides, len(evaluation.metrics.get("by_site", ()))
    counts = (f"{(slides.label == name).sum():,} {name}" for name in evaluation.classes)
    yield (
        f"We evaluated {counted(len(slides), 'slide')} ({listed(counts, _ALL)}) from "
        f"{counted(slides.case_id.nunique(), 'patient')}"
        f"{f' at {sites} sites' * (sites > 1)}."
    )
    if slides.case_id.eq(slides.slide_id).all():
        yield "Each slide was counted as a patient of its own."
    for name, labels in record.get("labels", {}).items():
        if len(labels) > 1:
            yield f"The class {name} merges the labels {listed(labels, _ALL)}."


def _features(recipe: Recipe) -> str:
    if recipe.gaps:
        return (
            "Each slide was represented by precomputed patch features. [State their "
            f"{listed(recipe.gaps)}, which the files do not record.]"
        )
    scale = f"{recipe.magnification:g}×" if recipe.magnification else f"{recipe.mpp:g} µm per pixel"
    resized = f", resized to {recipe.input_size} pixels" * (recipe.input_size != recipe.patch_size)
    return (
        f"Tissue was cut into patches of {recipe.patch_size} pixels at {scale}{resized}, and "
        f"encoded with {recipe.encoder}."
    )


def _sampling(evaluation: Evaluation, run: Run, is_run: bool) -> Iterator[str]:
    about = run.model.description
    if about.sample:
        use = "was trained and evaluated on" if is_run else "had been trained on"
        yield (
            f"For {about.sampled_slides:,} of its {about.slides:,} slides, the model {use} a "
            f"sample of up to {about.sample:,} patches, spread evenly over the tissue."
        )
    if not is_run and (count := int(evaluation.slides.status.eq("sample").sum())):
        yield f"Of the evaluated slides, {count:,} had only a sample of their patches scored."


def _training(evaluation: Evaluation, run: Run, settings: dict[str, Any]) -> Iterator[str]:
    options, folds = settings.get("provenance", {}).get("options", {}), settings["folds"]
    if normal := settings["normal_class"]:
        yield f"{normal} was the class without tumour."
    if len(evaluation.tested) == len(evaluation.slides) == run.model.description.slides:
        # Folds that came from a file or from another run may have been made in any way.
        is_own = bool(options) and not (options["splits"] or options["like"])
        yield (
            f"Performance was estimated by {folds}-fold cross-validation"
            f"{', stratified by class' * is_own}, in which all of a patient’s slides were in "
            "one fold."
        )
    else:
        yield (
            f"Performance was estimated on {counted(folds, 'split')} into training, validation and "
            "test sets, in which no patient was in two sets."
        )
    if column := settings.get("group_by"):
        yield f"No {column} of a test set was in its training or validation set."
    if (about := run.model.description).marked_patches:
        yield (
            f"The prototypes also learnt from {counted(about.marked_patches, 'patch')} in regions "
            f"drawn on {counted(about.marked_slides, 'slide')}, each fold only from those of its "
            "training set."
        )
    if settings["method"] == "mean":
        yield "The penalty with the lowest loss on the validation set was chosen."
    else:
        waits = bool(settings["training"].get("settling_steps"))
        among = " among those in which the prototypes had had time to settle, or else was the last"
        yield (
            f"Each model trained for up to {counted(settings['epochs'], 'epoch')} (seed "
            f"{settings['seed']}; the other settings are listed below), and its epoch was chosen "
            f"by the loss on its validation set{among * waits}."
        )
    if run.folds and all(fold.calibration for fold in run.folds.values()):
        yield (
            "A test set’s probabilities were calibrated by a multinomial logistic regression on "
            "the log-probabilities, fitted to the held-out predictions of other patients."
        )
    else:
        yield "Probabilities were not calibrated."


def _validation(run: Run, metrics: dict[str, Any]) -> Iterator[str]:
    about = run.model.description
    if about.slides and about.patients:
        cohort = f"{counted(about.slides, 'slide')} from {counted(about.patients, 'patient')}"
        yield f"The model had been trained on {cohort}, and was applied unchanged."
    yield (
        "Its probabilities had been calibrated on held-out patients of its own cohort."
        if run.model.calibration
        else "Its probabilities were not calibrated."
    )
    if overlap := training_overlap(metrics):
        yield overlap


def training_overlap(metrics: dict[str, Any]) -> str:
    """A validation on the model's own patients must not pass for an external one."""
    counts = metrics.get("training_patients", {})
    sentences = {
        "held_out": "were scored by the cross-validation model that had held their patient out",
        "seen": "were scored by a model that had been trained on their patient",
    }
    found = [
        f"{counts[key]:,} of the slides {text}"
        for key, text in sentences.items()
        if counts.get(key)
    ]
    return f"This is not an external validation: {', and '.join(found)}." * bool(found)


def _statistics(evaluation: Evaluation) -> Iterator[str]:
    metrics = evaluation.metrics
    if len(evaluation.classes) > 2:
        yield "AUC is the mean over the classes, each against the rest."
    if len(metrics.get("auc", {}).get("folds", ())) > 1:
        yield "AUC was measured within each fold and averaged; the other scores pool the folds."
    if "not_ruled_out" in scores_by_class(metrics["by_slide"]):
        yield f"Classes were ruled out by class-wise conformal prediction at {COVERAGE:.0%}."
    if metrics["patients"] < metrics["slides"]:
        normal = evaluation.normal_class
        exception = f", except that the probability of {normal} was the lowest" if normal else ""
        yield f"A patient’s probabilities were the mean over their slides{exception}."
    yield (
        "A slide’s predicted class was its likeliest, and 95% confidence intervals are percentiles "
        f"of {RESAMPLES:,} bootstrap resamples of patients."
    )
    if metrics["unfamiliar"]:
        yield unfamiliar_remark(metrics)
    if alone := metrics.get("site_alone"):
        yield f"The site alone predicted the label with a held-out AUC of {alone['auc']:.2f}."
