"""The choices of the Feature space page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.analysis.cloud import Cloud
from tpmil.analysis.embedding import DEFAULT_UMAP, UmapSettings
from tpmil.errors import TPMILError
from tpmil.export import wording
from tpmil.export.colours import class_colours
from tpmil.export.grouping import column_layer
from tpmil.export.layers import Layer, layers
from tpmil.export.tables import cloud_table
from tpmil.model.run import Run
from tpmil.tables import table_bytes
from tpmil.ui import bar, markup, session
from tpmil.ui.choosers import model_name
from tpmil.ui.explorer import Plot
from tpmil.ui.waiting import finish
from tpmil.workspace.cohort import CloudJob, flattery, in_shared_space
from tpmil.workspace.library import Entry, sheet_columns
from tpmil.workspace.models import cached_run, checkpoint_of
from tpmil.workspace.results import AnalyseJob, analysis_of, summary_of
from tpmil.workspace.task import Task
from tpmil.workspace.workspace import workspace

_KEPT: dict[str, Any] = {"persist_state": "session"}
_BARE: dict[str, Any] = {"label_visibility": "collapsed", **_KEPT}
_ENCODER, _NOTHING = "The encoder's features", "The slide"


def scope(row: DeltaGenerator, entries: list[Entry]) -> dict[Entry, Task]:
    """The slides to show. The page ends here while there is none."""
    options = "This slide", "Some slides", "All slides"
    wanted = row.segmented_control(
        "Slides", options, default=options[0], required=True, key="scope", **_BARE
    )
    if wanted == "This slide":
        entry = bar.slide_picker(row, entries)
        task = workspace().task(session.choice(), entry)
        summary = summary_of(task) or finish(workspace().analyses, AnalyseJob(task))
        if not summary.probabilities:
            markup.empty("Nothing to show", summary.message)
            st.stop()
        return {entry: task}
    at_hand = bar.analysed(entries)
    if wanted == "Some slides":
        names = row.multiselect(
            "Which", [e.name for e in at_hand], key="which", placeholder="Choose slides", **_BARE
        )
        at_hand = {entry: task for entry, task in at_hand.items() if entry.name in names}
        if not at_hand:
            markup.empty("No slides chosen", "Choose among the analysed slides, above.")
            st.stop()
    return at_hand


def colour_choice(row: DeltaGenerator, run: Run, entries: list[Entry]) -> tuple[str, list[str]]:
    """What to colour by and, if that is known of slides and not of patches, each slide's value."""
    prototypes = [f"Closeness to {wording.title(name)}" for name in run.model.prototypes]
    of_patches = [*["Nearest prototype"] * bool(prototypes), "Attention", *prototypes]
    names = [entry.name for entry in entries]
    of_slides = {"Slide": names} if len(entries) > 1 else {}
    if any(entry.label for entry in entries):
        of_slides["True label"] = [entry.label for entry in entries]
    columns = sheet_columns(session.choice(), names)
    options = dict.fromkeys([*of_patches, *of_slides, *(columns if len(entries) > 1 else [])])
    name = row.selectbox("Colour by", options, 0, "Colour: {}".format, "colour", width=270, **_BARE)
    if name in of_patches or name in of_slides:
        return name, of_slides.get(name, [])
    return name, columns[name].reindex(names).fillna("").tolist()


def layer_of(name: str, values: list[str], cloud: Cloud, run: Run) -> Layer:
    colours = class_colours(run.model.classes, run.model.normal_class)
    if values:
        return column_layer(name, values, cloud.slides, colours)
    return next(layer for layer in layers(cloud, colours) if layer.title == name)


def jobs(row: DeltaGenerator, run: Run, tasks: list[Task]) -> dict[str, CloudJob]:
    """By title: the model's picture, and then any that is to stand beside it."""
    rivals = [path for path in workspace().known_models() if _comparable(path, run)]
    beside = row.selectbox(
        "Beside it",
        [_NOTHING, _ENCODER, *rivals],
        0,
        lambda other: (
            f"Beside it: {other.lower() if isinstance(other, str) else model_name(other)}"
        ),
        "beside",
        width=270,
        **_BARE,
    )
    with row.popover("UMAP", icon=":material/tune:"):
        settings = UmapSettings(
            st.number_input("Neighbours", 2, 200, DEFAULT_UMAP.neighbours, 5, key="near", **_KEPT),
            st.slider(
                "Minimum distance", 0.0, 1.0, DEFAULT_UMAP.min_dist, 0.05, key="gap", **_KEPT
            ),
            st.number_input("Seed", 0, 2**31, DEFAULT_UMAP.seed, key="seed", **_KEPT),
        )
        sizes = 5000, 20_000, 50_000, 100_000
        limit = st.selectbox("Patches at most", sizes, 1, "{:,}".format, "limit", **_KEPT)
    job = CloudJob(tuple(tasks), limit, settings)
    found = {f"Refined by {model_name(run.path)}": job}
    if beside == _ENCODER:
        found[_ENCODER] = replace(job, refined=False)
    elif isinstance(beside, Path):
        theirs = [replace(task, model=beside) for task in tasks]
        shared = theirs if st.session_state.scope == "This slide" else map(in_shared_space, theirs)
        title = f"Refined by {model_name(beside)}"
        found[f"{beside if title in found else title}, in the first one's colours"] = replace(
            job, tasks=tuple(shared)
        )
    return found


def plots(wanted: dict[str, CloudJob]) -> list[Plot]:
    first, *rest = found = [
        Plot(title, job, job.result() or finish(workspace().others, job))
        for title, job in wanted.items()
    ]
    for other in rest:
        if not np.array_equal(first.cloud.slides, other.cloud.slides):
            raise TPMILError(f"{other.title} cannot score the same patches as {first.title}.")
    return found


def table_download(row: DeltaGenerator, plot: Plot, entries: list[Entry]) -> None:
    def make() -> bytes:
        grids = {n: analysis_of(plot.job.tasks[n]) for n in np.unique(plot.cloud.slides).tolist()}
        places = {n: analysis.grid for n, analysis in grids.items() if analysis and analysis.grid}
        return table_bytes(cloud_table(plot.cloud, [entry.name for entry in entries], places))

    row.download_button(
        "Table", make, "umap.csv", "text/csv", on_click="ignore", icon=":material/download:"
    )


def summary(plot: Plot, run: Run, wanted: int) -> str:
    """What the picture holds, and what it leaves out."""
    cloud, tasks = plot.cloud, plot.job.tasks
    shown, slides = len(cloud.slides), np.unique(cloud.slides).tolist()
    of = f"{len(slides):,} of {wanted:,} slides" if wanted > 1 else "this slide"
    parts = [f"All {shown:,} patches of {of}."]
    if shown < cloud.total:
        parts = [f"{shown:,} of the {cloud.total:,} patches of {of}, sampled evenly."]
    results = [summary_of(tasks[number]) for number in slides]
    if strange := sum(bool(result and result.status == "unfamiliar") for result in results):
        parts.append(f"Unfamiliar to the model: {f'{strange:,}' if wanted > 1 else 'this slide'}.")
    parts.append(tasks[0].scorer()[1] or flattery(run, tasks))
    return " ".join([*parts, *[wording.NO_PROTOTYPES] * (not cloud.prototypes)])


def _comparable(path: Path, run: Run) -> bool:
    """Another model that takes the same features, so that nothing has to be encoded again."""
    try:
        theirs, ours = cached_run(path).model, run.model
    except TPMILError:
        return False
    return (
        checkpoint_of(path) != checkpoint_of(run.path)
        and theirs.recipe == ours.recipe
        and theirs.network.mean.shape == ours.network.mean.shape
    )
