"""The report of a run or a validation: one HTML file, whose figures are SVG.

It names no slide and no patient, unless its command does, so it can go to a co-author.
"""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from tpmil.annotations.files import SUFFIXES
from tpmil.cohort.cohort import FEW_PATIENTS, TOO_FEW
from tpmil.evaluation import summary
from tpmil.evaluation.flow import REASONS, slide_flow
from tpmil.evaluation.results import Evaluation, has_only_outlines, read_evaluation, read_metrics
from tpmil.evaluation.roc_band import class_auc, roc_band
from tpmil.evaluation.sites import site_caution
from tpmil.export.templating import logo_url, svg_url, templates
from tpmil.files import write_file
from tpmil.model.run import SETTINGS, Run, read_settings
from tpmil.phrases import counted
from tpmil.render import wording
from tpmil.render.colours import model_colours
from tpmil.render.methods_paragraph import methods_paragraph, training_overlap

REPORT = "report.html"
_SYNTHETIC = "The model was trained on synthetic slides, drawn by a program."


@dataclass(frozen=True)
class Roc:
    label: str
    curve: pd.DataFrame
    band: pd.DataFrame
    auc: dict[str, float | None]


def is_validation_report(path: Path) -> bool:
    """A user's own file may well be called report.html, and must not be replaced."""
    return path.is_file() and b"TPMIL validation report</title>" in path.read_bytes()


def write_run_report(folder: Path, run: Run) -> None:
    """`run` is the one in the folder or, for a validation, the one that was validated."""
    metrics, is_run = read_metrics(folder), (folder / SETTINGS).is_file()
    record = read_settings(folder) if is_run else metrics
    evaluation = None if has_only_outlines(metrics) else read_evaluation(folder)
    aucs = metrics["auc"]["folds"] if is_run else ()
    sites = site_caution(metrics.get("site_alone"), record.get("sites_held_out"), aucs)
    cautions = [
        _SYNTHETIC * run.model.description.synthetic,
        TOO_FEW * (is_run and metrics["patients"] < FEW_PATIENTS),
        training_overlap(metrics),
        sites,
    ]
    page = (
        templates()
        .get_template("run_report.html")
        .render(
            evaluation=evaluation,
            metrics=metrics,
            model=run.model,
            record=record,
            is_run=is_run,
            name=folder.resolve().name,
            method=run.model.method_title,
            cautions=list(filter(None, cautions)),
            rocs=evaluation and _rocs(evaluation),
            flow=evaluation and slide_flow(evaluation, record),
            methods=evaluation and methods_paragraph(evaluation, run, record),
            colours=model_colours(run.model),
            annotation_suffixes=SUFFIXES,  # Those files are named after slides.
            logo=logo_url(),
            reasons=REASONS,
            summary=summary,
            wording=wording,
            counted=counted,
            svg_url=svg_url,
        )
    )
    write_file(page.encode(errors="replace"), folder / REPORT)  # A path need not be valid Unicode.


def _rocs(evaluation: Evaluation) -> list[Roc]:
    """Each class against the rest. With two classes, one curve says it all."""
    classes, rows = evaluation.classes, evaluation.tested
    if is_binary := len(classes) == 2:
        classes = classes[:1] if classes[1] == evaluation.normal_class else classes[1:]
    overall = evaluation.metrics["by_slide"]["auc"]
    return [
        Roc(label, curve, roc_band(rows, label), overall if is_binary else class_auc(rows, label))
        for label in classes
        if len(curve := evaluation.roc(label))
    ]
