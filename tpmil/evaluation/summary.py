"""The scores that `train` and `predict` print."""

from collections.abc import Sequence
from typing import Any

from tpmil.annotations.annotation import class_title
from tpmil.model.calibration import PATIENTS_TO_RULE_OUT
from tpmil.model.model import NEGATIVE
from tpmil.phrases import counted, listed

OVERALL = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}
BY_CLASS = {
    "sensitivity": "Sensitivity",
    "predictive_value": "Predictive value",
    "not_ruled_out": "Not ruled out",
}
BY_OUTLINE = {"dice": "Dice", "sensitivity": "Sensitivity", "predictive_value": "Predictive value"}


def summary_lines(metrics: dict[str, Any]) -> list[str]:
    """What `validation_metrics` or `fold_metrics` found, beside what a constant answer scores."""
    scores, classes = metrics["by_slide"], metrics["classes"]
    slides, patients = counted(metrics["slides"], "slide"), counted(metrics["patients"], "patient")
    lines = []
    if metrics["slides"]:
        lines.append(f"\n{slides} of {patients}, with 95% intervals:")
        lines += _tables(scores, {name: name for name in classes}, scores_by_class(scores))
    return [*lines, *remarks(metrics)]


def outline_lines(metrics: dict[str, Any]) -> list[str]:
    """The same for what `outline_metrics` found, if anything."""
    if not (scores := metrics.get("by_patch")):
        return []
    titles = {name: class_title(name) for name, count in scores["patches"].items() if count}
    heading = f"\nThe map against the outlines. {outlined(scores)}, with 95% intervals:"
    return [heading, *_tables(scores, titles, BY_OUTLINE), outline_remark(scores)]


def outlined(scores: dict[str, Any]) -> str:
    patches = counted(sum(scores["patches"].values()), "patch")
    slides, patients = counted(scores["slides"], "slide"), counted(scores["patients"], "patient")
    return f"{patches} on {slides} of {patients}"


def outline_remark(scores: dict[str, Any]) -> str:
    if scores["unmarked"] == NEGATIVE:
        return (
            "The outlines are taken as exhaustive: every unmarked patch counts as other tissue, so "
            "tumour that was not outlined counts against the map."
        )
    return (
        "Only marked patches are scored. Dice and predictive value therefore say nothing of what "
        "the map shows elsewhere."
    )


def _tables(scores: dict[str, Any], titles: dict[str, str], shown: dict[str, str]) -> list[str]:
    """`titles` are those of the classes, and `shown` those of the scores that each has."""
    commonest = scores["commonest"]
    overall = [["", "The model", f"Always answering {titles[commonest['class']]}"]] + [
        [title, with_interval(scores[key]), figure(commonest[key])]
        for key, title in OVERALL.items()
    ]
    by_class = [["", *shown.values()]] + [
        [title, *(with_interval(scores[key][name]) for key in shown)]
        for name, title in titles.items()
    ]
    return [aligned(overall) + "\n", aligned(by_class) + "\n"]


def scores_by_class(scores: dict[str, Any]) -> dict[str, str]:
    """Those of `BY_CLASS` to show. A model that rules nothing out earns nothing by never erring."""
    kept = [each["value"] for each in scores["not_ruled_out"].values()]
    rules_out = scores["one_class_left"]["value"] or not set(kept) <= {1, None}
    return {key: title for key, title in BY_CLASS.items() if rules_out or key != "not_ruled_out"}


def remarks(metrics: dict[str, Any]) -> list[str]:
    """What a reader of the scores must also know."""
    scores, found = metrics["by_slide"], []
    folds = [auc for auc in metrics.get("auc", {}).get("folds", ()) if auc is not None]
    if len(folds) > 1:
        found.append(
            f"AUC is the mean of the folds’ AUCs, which range from {min(folds):.3f} to "
            f"{max(folds):.3f}."
        )
    if alone := scores["one_class_left"]["value"]:
        slides = "the familiar slides" if metrics["unfamiliar"] else "slides"
        found.append(f"On {alone:.0%} of {slides}, every class but the prediction was ruled out.")
    elif alone is not None:
        found.append(
            "On no slide were all other classes ruled out. Ruling a class out takes "
            f"{PATIENTS_TO_RULE_OUT} held-out patients of it, and a model that can tell it from "
            "the others."
        )
    elif metrics["slides"] > metrics["unfamiliar"]:  # Only a calibrated model makes lists.
        found.append("The model is uncalibrated.")
    errors = scores["calibration_error"].items()
    if off := [name for name, error in errors if is_miscalibrated(error)]:
        found.append(
            f"The probabilities are not well calibrated on these slides: for {listed(off)}, the "
            "calibration error is more than chance explains."
        )
    if metrics["unfamiliar"]:
        found.append(unfamiliar_remark(metrics))
    if metrics["unscored"]:
        unscored = counted(metrics["unscored"], "slide")
        found.append(f"The scores leave out {unscored} that could not be scored.")
    if metrics["mixed_patients"]:
        mixed = counted(metrics["mixed_patients"], "patient")
        found.append(f"The scores by patient leave out {mixed} with slides of several diagnoses.")
    return found


def unfamiliar_remark(metrics: dict[str, Any]) -> str:
    """An unfamiliar slide has a likeliest class, but no list of the classes not ruled out."""
    included = f"The scores include {counted(metrics['unfamiliar'], 'unfamiliar slide')}."
    if metrics["by_slide"]["one_class_left"]["value"] is None:
        return included
    others = counted(metrics["slides"] - metrics["unfamiliar"], "other slide")
    return f"{included} Those rule no class out, so “Not ruled out” counts only the {others}."


def is_miscalibrated(error: dict[str, Any]) -> bool:
    """A large cohort can show an error that is beyond chance and still too small to matter."""
    return error["value"] is not None and error["value"] > max(error["chance"], 0.03)


def with_interval(estimate: dict[str, float | None]) -> str:
    if estimate["low"] is None:
        return figure(estimate["value"])
    return f"{estimate['value']:.3f} ({estimate['low']:.3f} to {estimate['high']:.3f})"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table for the console."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
