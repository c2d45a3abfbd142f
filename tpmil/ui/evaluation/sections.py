"""The parts of the Evaluation page."""

import json
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.annotations.annotation import class_title
from tpmil.errors import TPMILError
from tpmil.evaluation import summary
from tpmil.evaluation.comparison import Comparison, compare_evaluations
from tpmil.evaluation.maps import describe_maps
from tpmil.evaluation.results import Evaluation, has_only_outlines
from tpmil.evaluation.sites import site_caution
from tpmil.export.run_report import REPORT
from tpmil.model.calibration import is_listed
from tpmil.model.model import METHOD_TITLES
from tpmil.model.run import HISTORY, METRICS, PREDICTIONS
from tpmil.phrases import counted
from tpmil.render.evaluation_charts import Named, run_colours
from tpmil.render.methods_paragraph import training_overlap
from tpmil.render.wording import probability
from tpmil.store.keys import until_changed
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.download import download_button
from tpmil.ui.shared.file_browser import browse
from tpmil.ui.state import address, session
from tpmil.ui.state.history import history
from tpmil.ui.state.library import library
from tpmil.ui.state.project import Project

SITE_REMEDY = "train it again with “Hold out whole hospitals”"


def picker(row: DeltaGenerator) -> dict[str, Path]:
    """The runs and validations to show, by name. The first is what the others are compared with."""
    known, model = history().evaluations, session.project().model
    paths = {history().key_for(path): path for path in known}
    names = [path.name for path in known]
    titles = {key: p.name if names.count(p.name) == 1 else str(p) for key, p in paths.items()}
    if "runs" not in address.view() and known:
        address.put("runs", [history().key_for(model if model in known else known[0])])
    if row.button("Add results", icon=":material/folder_open:"):
        _add()
    chosen = row.multiselect(
        "Results",
        paths,
        format_func=titles.__getitem__,
        key=address.widget("runs", [], paths)["key"],
        # An empty choice is kept too, or the first run would come straight back.
        on_change=lambda: address.put("runs", st.session_state["view-runs"]),
        placeholder="Choose one, or several to compare",
        label_visibility="collapsed",
    )
    return {titles[key]: paths[key] for key in chosen}


def read(folders: dict[str, Path]) -> Named:
    """Those that have scores by slide."""
    evaluations = {}
    for name, folder in folders.items():
        if has_only_outlines(metrics := _metrics(folder)):
            if caution := training_overlap(metrics):
                markup.notice(f"{name}: {caution}", "warning")
            continue
        try:
            evaluations[name] = evaluation = library().evaluation(folder)
        except TPMILError as error:
            markup.notice(error.message, "error")
            continue
        if evaluation.lacks_history:
            text = f"{folder / HISTORY} is missing, so this run has no learning curves."
            markup.notice(text, "warning")
    return evaluations


def reports(row: DeltaGenerator, folders: dict[str, Path]) -> None:
    """A download for each result that has a report. Those of 0.1.0 have none."""
    paths = {name: path for name, path in folders.items() if library().has_report(path)}
    several = len(folders) > 1
    with row.popover("Reports", icon=":material/download:") if several and paths else row:
        for name, path in paths.items():
            report = partial(library().run_file, path, REPORT)
            download_button(name if several else "Report", report, f"{path.name}-report.html")


def cautions(evaluations: Named) -> None:
    """What would make the scores mislead. One that holds for all the results is said once."""
    names_by_caution = defaultdict(list)
    for name, each in evaluations.items():
        aucs = each.metrics.get("auc", {}).get("folds", ())
        alone = each.metrics.get("site_alone")
        of_sites = site_caution(alone, each.sites_held_out, aucs, SITE_REMEDY)
        for text, is_calm in (
            (training_overlap(each.metrics), False),
            (of_sites, each.sites_held_out),
        ):
            if text:
                names_by_caution[text, is_calm].append(name)
    for (text, is_calm), names in names_by_caution.items():
        whose = f"{', '.join(names)}: " * (len(names) < len(evaluations))
        markup.notice(whose + text, "note" if is_calm else "warning")


def scores(evaluations: Named) -> None:
    (first_name, first), *others = evaluations.items()
    metrics = [each.metrics for each in evaluations.values()]
    constant = [(each["slides"], each["by_slide"]["commonest"]) for each in metrics]
    markup.show(
        "evaluation/scores.html",
        evaluations=evaluations,
        colours=run_colours(evaluations),
        methods=METHOD_TITLES,
        overall=summary.OVERALL,
        counted=counted,
        by_patient=any(each["patients"] < each["slides"] for each in metrics),
        constant_answers=[each for n, each in enumerate(constant) if each not in constant[:n]],
        first=first_name,
        within_folds="fold" in first.tested,
        comparisons={name: _comparison(other.path, first.path) for name, other in others},
    )


def classes(evaluations: Named) -> None:
    columns: dict[str, str] = {}
    for evaluation in evaluations.values():
        columns |= summary.scores_by_class(evaluation.metrics["by_slide"])
    markup.show(
        "evaluation/classes.html",
        evaluations=evaluations,
        colours=run_colours(evaluations),
        columns=columns,
        scores_by_class=summary.scores_by_class,
        is_miscalibrated=summary.is_miscalibrated,
    )
    remarks = {name: summary.remarks(each.metrics) for name, each in evaluations.items()}
    markup.show("evaluation/sentences.html", by_name=remarks)


def sites(evaluations: Named) -> None:
    known = {name: e for name, e in evaluations.items() if len(e.metrics.get("by_site", ())) > 1}
    if known:
        st.subheader("Scores by site")
        evaluation = known[_one_of(known, "sites", len(evaluations) > 1)]
        markup.show(
            "evaluation/sites.html",
            by_site=evaluation.metrics["by_site"],
            alone=evaluation.metrics.get("site_alone"),
            classes=evaluation.classes,
        )


def maps(evaluations: Named) -> None:
    sentences = {name: list(describe_maps(each.metrics)) for name, each in evaluations.items()}
    if any(sentences.values()):
        st.subheader("How far the prototype maps can be trusted")
        markup.show("evaluation/sentences.html", by_name=sentences)


def outlines(folders: dict[str, Path]) -> None:
    found = {name: _metrics(folder).get("by_patch") for name, folder in folders.items()}
    if by_name := {name: scores for name, scores in found.items() if scores}:
        st.subheader("The map against the outlines")
        markup.show(
            "evaluation/outlines.html",
            by_name=by_name,
            summary=summary,
            counted=counted,
            title=class_title,
        )
        remarks = {name: [summary.outline_remark(scores)] for name, scores in by_name.items()}
        first, *others = remarks.values()
        alike = all(each == first for each in others)
        markup.show("evaluation/sentences.html", by_name={"": first} if alike else remarks)


def mistakes(evaluations: Named) -> None:
    evaluation = evaluations[_one_of(evaluations, "mistakes", len(evaluations) > 1)]
    wrong = evaluation.mistakes()
    if wrong.empty:
        markup.notice("Every slide was classified correctly.")
        return
    template = markup.macros("evaluation/mistakes.html")
    items = [
        template.row(
            slide,
            evaluation.classes[slide.answer],
            probability(slide.confidence),
            is_listed(slide.label, getattr(slide, "not_ruled_out", "")),
        )
        for slide in wrong.itertuples()
    ]
    clicked = components.clickable("mistakes", "worklist mistakes", items, template.head())
    st.caption(f"{counted(len(wrong), 'mistake')}. Click one to open it in the viewer.")
    if clicked:
        _open(evaluation, clicked)


def _metrics(folder: Path) -> dict[str, Any]:
    """Empty if the file cannot be read, which reading the whole result reports."""
    with suppress(TPMILError, OSError, TypeError, ValueError):
        return dict(json.loads(library().run_file(folder, METRICS)))
    return {}


def _one_of(evaluations: Named, part: str, ask: bool) -> str:
    """The name of the result that a part of the page shows."""
    first = next(iter(evaluations))
    if not ask:
        return first
    kept = address.widget(part, first, evaluations, private=True)
    label = f"{part.capitalize()} of"
    return st.selectbox(label, evaluations, label_visibility="collapsed", width=300, **kept)


@st.dialog("Add runs or validations", width="medium")
def _add() -> None:
    st.caption("Open the folder of a training run or of a validation, or one that holds several.")
    model = session.project().model
    folder = browse("results-path", model.parent if model and model.is_dir() else Path.home())
    if st.button("Add what is in this folder", type="primary", disabled=not folder) and folder:
        if found := library().evaluations_in(folder):
            history().add_evaluations(found)
            keys = [*st.session_state["view-runs"], *map(history().key_for, found[:8])]
            address.put("runs", list(dict.fromkeys(keys)))
            st.rerun()
        markup.notice("There is no finished run or validation in this folder.", "warning")


def _open(evaluation: Evaluation, slide_id: str) -> None:
    """Look for the slide where it was, then in the folders opened here, then as features alone."""
    run = library().run(evaluation.model)
    if evaluation.metrics.get("model_key", run.key) != run.key:
        raise TPMILError(
            f"{run.path} has been replaced since this validation, so it cannot show why."
        )
    features = evaluation.features
    if not (features and library().allowlist.allows(features) and features.is_dir()):
        features = None
    folders = [path if path.is_dir() else path.parent for path in evaluation.inputs]
    opened = dict.fromkeys(project.slides for project in (session.project(), *history().projects))
    others = (folder for folder in opened if _holds_cohort(folder, evaluation))
    # Its own table is the sheet, so that the slide has the label and the patient that it had here.
    sheet = evaluation.path / PREDICTIONS
    places = filter(None, chain(folders, others, [features]))
    projects = (Project(place, evaluation.model, sheet, "label", features) for place in places)
    if found := history().locate(projects, slide_id):
        session.visit(found[0])
        session.open_in_viewer(found[1].key)
    markup.notice(f"{slide_id} was not found. Open the folder of its cohort first.", "warning")


def _holds_cohort(folder: Path, evaluation: Evaluation) -> bool:
    """One name in common could be another patient's slide, so most of them must be there."""
    with suppress(TPMILError):
        records = library().listing(Project(folder, evaluation.model)).records
        return bool(evaluation.slides.slide_id.isin([each.name for each in records]).mean() > 0.5)
    return False


@until_changed(64, lambda folder: [folder / METRICS])
def _comparison(one: Path, other: Path) -> Comparison | str:
    """Or the reason why there can be none."""
    try:
        return compare_evaluations(library().evaluation(one), library().evaluation(other))
    except TPMILError as error:
        return error.message
