"""The scores that `train` and `predict` print."""

from typing import Any

from tpmil.phrases import counted

OVERALL = {"auc": "AUC", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}
BY_CLASS = {
    "sensitivity": "Sensitivity",
    "predictive_value": "Predictive value",
    "not_ruled_out": "Not ruled out",
}
_WIDTH = 24


def summary_lines(metrics: dict[str, Any]) -> list[str]:
    """What `validation_metrics` or `fold_metrics` found, beside what a constant answer scores."""
    scores, classes = metrics["by_slide"], metrics["classes"]
    slides, patients = counted(metrics["slides"], "slide"), counted(metrics["patients"], "patient")
    lines = [f"\n{slides} of {patients}, with 95% intervals:"]
    if metrics["slides"]:
        commonest, margin = scores["commonest"], 2 + max(map(len, ["Balanced accuracy", *classes]))
        rows = [["", "The model", f"Always answering {commonest['class']}"]]
        rows += [
            [title, with_interval(scores[key]), _figure(commonest[key])]
            for key, title in OVERALL.items()
        ]
        shown = [
            key for key in BY_CLASS if any(v["value"] is not None for v in scores[key].values())
        ]
        rows += [[""], ["", *(BY_CLASS[key] for key in shown)]]
        rows += [[name, *(with_interval(scores[key][name]) for key in shown)] for name in classes]
        lines += [
            (first.ljust(margin) + "".join(cell.ljust(_WIDTH) for cell in cells)).rstrip()
            for first, *cells in rows
        ]
    return [*lines, "", *remarks(metrics)]


def remarks(metrics: dict[str, Any]) -> list[str]:
    """What a reader of the scores must also know."""
    scores, found = metrics["by_slide"], []
    if len(metrics.get("auc", {}).get("folds", ())) > 1:
        found.append("AUC is measured within each fold, and then averaged.")
    if (alone := scores["one_class_left"]["value"]) is not None:
        found.append(f"All other classes were ruled out on {alone:.0%} of slides.")
    errors = scores["calibration_error"].items()
    if off := [name for name, error in errors if is_miscalibrated(error)]:
        found.append(
            f"The probabilities of {', '.join(off)} do not hold on these slides: their calibration "
            "error is more than chance explains."
        )
    if metrics["unfamiliar"]:
        found.append(f"The scores include {counted(metrics['unfamiliar'], 'unfamiliar slide')}.")
    if metrics["unscored"]:
        unscored = counted(metrics["unscored"], "slide")
        found.append(f"The scores leave out {unscored} that could not be scored.")
    if metrics["mixed_patients"]:
        mixed = counted(metrics["mixed_patients"], "patient")
        found.append(f"The scores by patient leave out {mixed} with slides of several diagnoses.")
    return found


def is_miscalibrated(error: dict[str, Any]) -> bool:
    """A large cohort can show an error that is beyond chance and still too small to matter."""
    return error["value"] is not None and error["value"] > max(error["chance"], 0.03)


def with_interval(estimate: dict[str, float | None]) -> str:
    if estimate["low"] is None:
        return _figure(estimate["value"])
    return f"{estimate['value']:.3f} ({estimate['low']:.3f} to {estimate['high']:.3f})"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
