"""The choices of the Feature space page."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.analysis.patch_embedding import PatchEmbedding
from tpmil.analysis.umap_layout import DEFAULT_UMAP, UmapSettings
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.export.tables import embedding_table
from tpmil.model.model import Model
from tpmil.model.run import Run
from tpmil.names import match_names
from tpmil.phrases import counted
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.views.jobs import EmbeddingJob
from tpmil.render import wording
from tpmil.render.colours import model_colours
from tpmil.render.column_layers import column_layer
from tpmil.render.layers import Layer, evidence_title, layers
from tpmil.render.map_words import map_words
from tpmil.tables import download_bytes
from tpmil.ui.feature_space.explorer import Plot, selection
from tpmil.ui.regions import marking
from tpmil.ui.shared import markup, toolbar
from tpmil.ui.shared.choosers import model_name
from tpmil.ui.shared.download import download_button
from tpmil.ui.shared.waiting import finish, start, view_of, wait_for, wait_unseen
from tpmil.ui.state import address, session
from tpmil.ui.state.history import history
from tpmil.ui.state.library import ModelSummary, library
from tpmil.ui.state.queues import queues

_BARE: dict[str, Any] = {"label_visibility": "collapsed"}
_OWN_COLUMNS = "label", "patch", "x", "y", "prototype", "selected"
_ENCODER = "The encoder's features"


def scope(row: DeltaGenerator, records: list[SlideRecord]) -> tuple[SlideTask, ...]:
    """The slides to show. The page ends here while there is none."""
    options = "This slide", "Some slides", "All slides"
    wanted = row.segmented_control(
        "Slides", options, required=True, **address.widget("scope", options[0], options), **_BARE
    )
    if wanted == "This slide":
        (task,) = session.tasks([toolbar.slide_picker(row, records)])
        outcome = task.outcome() or finish(queues().analyses, AnalyseJob(task))
        if not outcome.patches:
            markup.end_with("Nothing to show", outcome.message)
        return (task,)
    tasks = toolbar.analysed(records)
    if wanted == "Some slides":
        known = [task.record.name for task in tasks]
        names = row.multiselect(
            "Which",
            known,
            placeholder="Choose slides",
            **address.widget("which", [], known, private=True),
            **_BARE,
        )
        tasks = tuple(task for task in tasks if task.record.name in names)
        if not tasks:
            markup.end_with("No slides chosen", "Choose among the analysed slides, above.")
    return tasks


def is_one_slide() -> bool:
    return address.get("scope", "") not in ("Some slides", "All slides")


def colour_choice(
    row: DeltaGenerator, run: Run, tasks: tuple[SlideTask, ...]
) -> tuple[str, list[str]]:
    """What to colour by and, if that is known of slides and not of patches, each slide's value."""
    prototypes = [f"Closeness to {wording.title(name)}" for name in run.model.prototypes]
    nearest = [map_words(run.model.method).title] * bool(prototypes)
    has_verdict = any(outcome.prediction for task in tasks if (outcome := task.outcome()))
    evidence = list(map(evidence_title, run.model.classes)) * has_verdict
    of_patches = [*nearest, *["Attention"] * run.model.gives_verdict, *evidence, *prototypes]
    records = [task.record for task in tasks]
    names = [record.name for record in records]
    of_slides = {"Slide": names} if len(records) > 1 else {}
    if any(record.label for record in records):
        of_slides["True label"] = [record.label for record in records]
    columns = library().sheet_columns(session.project())
    columns = columns.set_axis(match_names(columns.index, names))
    options = dict.fromkeys([*of_patches, *of_slides, *(columns if len(records) > 1 else [])])
    name = row.selectbox(
        "Colour by",
        options,
        0,
        "Colour: {}".format,
        width=270,
        **address.widget("colour", of_patches[0], options),
        **_BARE,
    )
    if name in of_patches or name in of_slides:
        return name, of_slides.get(name, [])
    return name, columns[name].reindex(names).fillna("").tolist()


def layer_of(name: str, values: list[str], embedding: PatchEmbedding, run: Run) -> Layer:
    colours = model_colours(run.model)
    if values:
        return column_layer(name, values, embedding.slides, colours)
    found = layers(embedding, colours)  # Without evidence, if no slide with a verdict gave a patch.
    return next((layer for layer in found if layer.title == name), found[0])


def jobs(row: DeltaGenerator, run: Run, tasks: tuple[SlideTask, ...]) -> dict[str, EmbeddingJob]:
    """By title: the model's picture, and then any that is to stand beside it."""
    rivals = {history().key_for(path): path for path in history().models if _comparable(path, run)}
    titles = {"slide": "the slide", "encoder": _ENCODER.lower()}
    titles |= {key: model_name(path) for key, path in rivals.items()}
    kept = address.widget("beside", "slide", titles)
    beside = row.selectbox(
        "Show beside",
        titles,
        0,
        lambda key: f"Show beside: {titles[key]}",
        width=270,
        **kept,
        **_BARE,
    )
    with row.popover("UMAP", icon=":material/tune:"):
        usual, gaps = DEFAULT_UMAP, [step / 20 for step in range(21)]
        settings = UmapSettings(
            st.number_input(
                "Neighbours",
                2,
                200,
                step=5,
                **address.widget("neighbours", usual.neighbours, range(2, 201)),
            ),
            st.select_slider(
                "Minimum distance", gaps, **address.widget("gap", usual.min_dist, gaps)
            ),
            st.number_input(
                "Seed", 0, 2**31 - 1, **address.widget("seed", usual.seed, range(2**31))
            ),
        )
        sizes = 5000, 20_000, 50_000, 100_000
        limit = st.selectbox(
            "Patches at most", sizes, 0, "{:,}".format, **address.widget("limit", 20_000, sizes)
        )
    job = EmbeddingJob(tasks, _space_of(run, tasks), limit, settings)
    own = f"As seen by {model_name(run.path)}"
    found = {"As grouped into tissue patterns" if run.model.is_patterns else own: job}
    if beside == "encoder":
        found[_ENCODER] = replace(job, refined=False)
    elif other := rivals.get(beside):
        title = f"As seen by {model_name(other)}"
        found[f"{other if title in found else title}, in the first one's colours"] = replace(
            job, model=_space_of(library().run(other), tasks)
        )
    return found


def plots(wanted: dict[str, EmbeddingJob]) -> list[Plot]:
    """Until every UMAP is ready, each plot is a PCA of the same patches."""
    missing = [job for job in wanted.values() if not job.result()]
    found = []
    for title, job in wanted.items():
        shown = replace(job, provisional=bool(missing))
        found.append(Plot(title, shown, view_of(shown), job.key))
    if missing:
        start(queues().layouts, missing[0])
        wait_unseen(queues().layouts, missing[0])
    first, *rest = found
    for other in rest:
        if not np.array_equal(first.embedding.patches, other.embedding.patches):
            raise TPMILError(
                "Some features left the cache while these two plots were made. Change the seed "
                "under “UMAP” to make both again."
            )
    return found


def table_download(row: DeltaGenerator, plots: list[Plot], colour: str, values: list[str]) -> None:
    """It holds all that the screen shows: the colouring, a second plot and the selection."""
    (first, *others), view = plots, address.view()
    records = [task.record for task in first.job.tasks]
    slides = pd.DataFrame({"slide_id": [record.name for record in records]})
    if any(record.label for record in records):
        slides["label"] = [record.label for record in records]
    if values and colour not in ("Slide", "True label"):
        slides[colour if colour not in _OWN_COLUMNS else f"sheet_{colour}"] = values

    kind = "pca" if first.job.provisional else "umap"

    def make() -> bytes:
        numbers = np.unique(first.embedding.slides).tolist()
        analyses = ((number, first.job.tasks[number].analysis()) for number in numbers)
        grids = {
            number: analysis.grid for number, analysis in analyses if analysis and analysis.grid
        }
        beside = others[0].embedding.layout if others else None
        table = embedding_table(first.embedding, slides, grids, beside, selection(first, view))
        own = {name: name.replace("umap", kind) for name in table if name not in slides}
        return download_bytes(table.rename(columns=own))

    with row:
        download_button("Table", make, f"{kind}.csv")


def class_button(row: DeltaGenerator, plot: Plot, records: list[SlideRecord]) -> None:
    """The selected patches become a region on each of their slides."""
    chosen, embedding = selection(plot, address.view()), plot.embedding

    def patches() -> marking.Patches:
        for number in np.unique(embedding.slides[chosen]).tolist():
            rows = embedding.patches[chosen][embedding.slides[chosen] == number]
            yield plot.job.tasks[number], rows.tolist()

    with row.popover("Give a class", icon=":material/sell:"):
        if chosen is None:
            st.caption("First select patches: lasso some points, or click a name in the legend.")
            return
        slides = counted(len(np.unique(embedding.slides[chosen])), "slide")
        st.caption(f"{counted(int(chosen.sum()), 'patch')} on {slides}. Each slide gets a region.")
        marking.class_form("selection", plot.job.tasks[0], records, patches)


def caption(plot: Plot, wanted: int) -> str:
    """What the picture holds, and what it leaves out."""
    embedding, shown = plot.embedding, len(plot.embedding.slides)
    tasks = [plot.job.tasks[number] for number in np.unique(embedding.slides)]
    outcomes = [outcome for task in tasks if (outcome := task.outcome())]
    total = sum(outcome.patches for outcome in outcomes)
    of = f"{len(tasks):,} of {wanted:,} slides" if wanted > 1 else "this slide"
    parts = [f"All {shown:,} patches of {of}."]
    if shown < total:
        parts = [f"{shown:,} of the {total:,} patches of {of}, sampled evenly."]
    if unfamiliar := sum(outcome.status == "unfamiliar" for outcome in outcomes):
        parts.append(
            f"Unfamiliar to the model: {f'{unfamiliar:,}' if wanted > 1 else 'this slide'}."
        )
    if is_one_slide():
        parts.append(tasks[0].scorer.note)
    elif seen := sum(bool(task.scorer.note) for task in tasks):
        parts.append(
            f"The model was trained on {seen:,} of them, so it separates these better than it "
            "would new slides."
        )
    return " ".join(
        [*parts, *embedding.notes, *[wording.NO_PROTOTYPES] * (not embedding.prototypes)]
    )


def restore_button(row: DeltaGenerator, plot: Plot) -> None:
    """Looking never encodes, so a slide that has only its sample left waits to be asked."""
    job = AnalyseJob(plot.job.tasks[0], again=True)
    if not is_one_slide():
        return
    if queues().analyses.state(job.key):
        with row.container():
            wait_for(queues().analyses, job, cancellable=True)
    elif plot.embedding.notes:
        row.button(
            "Encode it again",
            on_click=queues().analyses.submit,
            args=([job],),
            kwargs={"first": True},
        )


def _space_of(run: Run, tasks: tuple[SlideTask, ...]) -> Model:
    """Each fold of a run has a feature space of its own, so slides meet in the final model's."""
    if not is_one_slide():
        return run.model
    return run.scorer_for(tasks[0].record.slide_id, tasks[0].record.case_id).model


def _comparable(path: Path, run: Run) -> bool:
    """Another model that takes the same features."""
    theirs, ours = library().model_summary(path), ModelSummary.of(run)
    return bool(
        theirs
        and theirs.key != ours.key
        and (theirs.recipe, theirs.width) == (ours.recipe, ours.width)
    )
