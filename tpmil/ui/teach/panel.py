"""The Teach panel: from the folder's regions to a new map, and back to the earlier one."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from tpmil.annotations.annotation import class_title
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError, explain
from tpmil.model.model import Model
from tpmil.phrases import counted
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.teach import score_if_stored
from tpmil.render.colours import region_colours
from tpmil.store.annotations import marked_among, saved_annotations  # noqa: TID251 (never when blind)
from tpmil.training.examples import class_names
from tpmil.ui.regions.listing import region_classes
from tpmil.ui.shared import markup
from tpmil.ui.shared.choosers import folder_name, model_name
from tpmil.ui.shared.download import download_button
from tpmil.ui.state import address, reader, session
from tpmil.ui.state.library import library
from tpmil.ui.state.teaching import Lineage, Marked, lineage_of, named_map, regions_key, teach_model
from tpmil.ui.state.trainings import NOT_ALLOWED, trainings
from tpmil.ui.teach import changes

_ERROR = "teach-error"


def teach_panel(task: SlideTask, records: list[SlideRecord]) -> None:
    """A blind reader has none, since it would tell of other readers' regions."""
    if reader.is_blind():
        return
    current = session.project().model
    lineage = lineage_of(current)
    with st.container(key="teach"):
        marked = _marked(records)
        if trainings().allowed:
            _offer(marked, task, records, lineage or Lineage(None, current))
        else:
            markup.show("teach/offer.html", text=NOT_ALLOWED, classes=[], slides="")
        if current and lineage:
            for note in lineage.notes:
                markup.notice(note, "warning")
            _ways_back(lineage)
            model_file = partial(library().run_file, current.parent, current.name)
            download_button("Save it for a colleague", model_file, current.name)
            used = {each.record.key for each in marked}
            with st.expander("On slides without regions", True, type="compact"):
                changes.show(lineage, [each for each in records if each.key not in used])


def _marked(records: list[SlideRecord]) -> Marked:
    saved = saved_annotations(marked_among(record.source for record in records))
    records = [r for r in records if any(each.is_mark for each in saved.get(r.source, ()))]
    return {task: saved[task.record.source] for task in session.tasks(records)}


def _offer(marked: Marked, task: SlideTask, records: list[SlideRecord], lineage: Lineage) -> None:
    base, place = named_map(lineage.first), st.container()
    corrects = False
    if base and marked:
        usual = lineage.corrects or not lineage.regions
        corrects = st.checkbox(
            markup.plain(f"Start from the map of {base.name}"),
            help="Untick this to make a new map from the regions alone, with only their classes.",
            **address.widget("correct", usual),
        )
    names = class_names(marked.values(), base if corrects else None)
    counts = Counter(names[each.name] for own in marked.values() for each in own if each.is_mark)
    is_enough = len(counts) >= (1 if corrects else 2)
    # Whatever was left out may be usable by now.
    is_taught = not lineage.notes and (lineage.regions, lineage.corrects) == (
        regions_key(marked),
        corrects,
    )
    if is_taught:
        text = "The map has learnt from these regions. Where it is wrong, draw more."
    elif base and (corrects or not marked):
        text = "Draw a region where the map is wrong, and give it the right class."
        if base.gives_verdict:
            text += " To correct the prediction too, train a new model with the regions."
    else:
        text = (
            "Draw regions of two or more classes. The map then gives every patch the class that it "
            "most resembles."
        )
    colours = region_colours([*region_classes(task, records), *counts], task.model)
    with place:
        markup.show(
            "teach/offer.html",
            text=text,
            classes=[(class_title(name), colours[name], count) for name, count in counts.items()],
            slides=counted(len(marked), "slide"),
        )
    st.button(
        "Correct the map" if base and (corrects or not marked) else "Teach the map",
        "teach-button",
        type="primary",
        icon=":material/school:",
        width="stretch",
        disabled=is_taught or not is_enough,
        on_click=_teach,
        args=(marked, task.record, base if corrects else None),
    )
    if error := st.session_state.pop(_ERROR, ""):
        markup.notice(error, "error")


def _teach(marked: Marked, record: SlideRecord, base: Model | None) -> None:
    """It runs before the page does, so that the page is drawn once, under the new model."""
    project = session.project()
    name = f"{base.name}, corrected" if base else f"{folder_name(project.slides)}, taught"
    try:
        _use(teach_model(marked, project.model, bool(base), name))
    except (TPMILError, OSError) as error:
        st.session_state[_ERROR] = explain(error)
        return
    score_if_stored(*session.tasks([record]))


def _ways_back(lineage: Lineage) -> None:
    for number, path in enumerate(dict.fromkeys([lineage.earlier, lineage.first])):
        if path is None or library().has_model(path):
            st.button(
                markup.plain(f"Back to {model_name(path)}"),
                f"teach-back-{number}",
                type="tertiary",
                icon=":material/undo:",
                on_click=_use,
                args=(path,),
            )


def _use(model: Path | None) -> None:
    address.put("correct", None)
    session.choose(replace(session.project(), model=model))
