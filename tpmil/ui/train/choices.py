"""The Train page's choices: slides, labels, classes and settings. All are kept in the address."""

from dataclasses import dataclass, replace
from pathlib import Path

import streamlit as st

from tpmil.cohort.classes import MOST_CLASSES
from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.evaluation.outlines import SKIP
from tpmil.export.tables import review_table
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.recipe import DEFAULT_ENCODER
from tpmil.model.model import METHOD_TITLES
from tpmil.model.run import is_run
from tpmil.names import name_key, natural_order, usual_normal_class
from tpmil.phrases import counted, listed
from tpmil.pipeline.training.request import TrainRequest, classes_option
from tpmil.store.annotations import saved_annotations  # noqa: TID251 (never when blind)
from tpmil.training.methods import METHODS
from tpmil.ui.shared import choosers, markup
from tpmil.ui.shared.file_browser import browse
from tpmil.ui.state import address, blind, session
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues
from tpmil.ui.state.trainings import trainings

HOLD_OUT = "Hold out whole hospitals"

_SOURCES = {"sheet": "A sheet", "reviews": "The reviews"}


@dataclass(frozen=True)
class Slides:
    """A folder's slides by ID. With ready-made `features`, they are that folder's files."""

    folder: Path
    records: dict[str, SlideRecord]
    features: Path | None


@dataclass(frozen=True)
class Labelled:
    """`records` are all the slides that have a label, and `kept` those whose label is kept."""

    request: TrainRequest
    records: tuple[SlideRecord, ...]
    kept: tuple[SlideRecord, ...]


def step(number: int, title: str) -> None:
    markup.show("train/step.html", number=number, title=title)


def slides(records: list[SlideRecord]) -> Slides:
    project = session.project()
    features = project.features
    if not any(record.slide for record in records):
        features = features or project.slides
    elif features and features.is_relative_to(trainings().features):
        features = None  # They are an earlier run's, and perhaps only a sample.
    with st.container(horizontal=True, vertical_alignment="center"):
        text = f"{counted(len(records), 'slide')} in {choosers.folder_name(project.slides)}"
        st.markdown(markup.plain(text), width="content")
        if st.button("Choose another folder", icon=":material/folder_open:"):
            choosers.choose_slides()
    if features:
        # Training takes every file that has a label, whether or not its slide is in the folder.
        with_slide, files = {r.features: r for r in records}, library().feature_files(features)
        by_id = {n: with_slide.get(p) or SlideRecord(features=p) for n, p in files.items()}
        return Slides(project.slides, by_id, features)
    if namesakes := [record.name for record in records if record.namesakes]:
        text = f"These share their names, and are left out until renamed: {listed(namesakes, 4)}."
        markup.notice(text, "warning")
    alone = (replace(record, features=None) for record in records if not record.namesakes)
    by_id = {record.slide_id: record for record in alone if record.slide}
    return Slides(project.slides, by_id, None)


def labels(slides: Slides) -> Labelled | None:
    """None until there are labels, and a column of them has been chosen."""
    kept = address.widget("source", "sheet", _SOURCES)
    source = st.radio(
        "Labels from",
        _SOURCES,
        0,
        _SOURCES.get,
        horizontal=True,
        label_visibility="collapsed",
        **kept,
    )
    paths, column = _sheets(slides.folder) if source == "sheet" else _reviews(slides)
    if not (paths and column):
        return None
    sheet = library().labels(paths, column).matched_to(slides.records)
    rows = sheet.rows[sheet.rows.slide_id.isin(slides.records)]
    class_of = _classes(dict(rows.label.value_counts()), f"{source} {column}")
    classes = sorted({name for name in class_of.values() if name}, key=natural_order)
    chosen = rows.slide_id[rows.label.map(class_of) != ""]
    sites = {sheet.sites[slide] for slide in chosen if slide in sheet.sites}
    normal_class = _normal_class(classes) if classes else None
    why = "Each slide is then tested by a model that has seen no slide from its hospital."
    held_out = len(sites) > 1 and st.checkbox(
        HOLD_OUT, help=why, **address.widget("held_out", False)
    )
    request = TrainRequest(
        slides.folder,
        () if slides.features else tuple(slides.records[name].source for name in sorted(chosen)),
        paths,
        slides.features or Path(),
        label_column=column,
        classes=classes_option(class_of),
        normal_class=normal_class,
        group_by=library().label_columns(paths).site if held_out else None,
    )
    records = (
        tuple(map(slides.records.__getitem__, sorted(ids))) for ids in (rows.slide_id, chosen)
    )
    return Labelled(request, *records)


def with_regions(slides: Slides, labelled: Labelled) -> TrainRequest:
    """The regions drawn in the app go into a folder, so that the command names all that it uses."""
    saved = saved_annotations(record.source for record in labelled.kept)
    marked = [own for own in saved.values() if any(each.is_mark for each in own)]
    count = counted(sum(each.is_mark for own in marked for each in own), "region")
    learns = bool(marked) and st.checkbox(
        f"Learn from the {count} drawn on {counted(len(marked), 'slide')}",
        help="Regions of one of the classes, or of Other tissue, improve the map. They are hidden "
        "from the model that is tested on their patient. Ignore regions always apply.",
        **address.widget("marks", True),
    )
    regions = {
        # The files are read beside the features, which may know less than the slide does.
        SlideRecord(features=record.features) if slides.features else record: used
        for record in labelled.kept
        if (
            used := [
                each
                for each in saved.get(record.source, ())
                if each.changes_result or (learns and each.is_mark)
            ]
        )
    }
    if not regions:
        return labelled.request
    # Nobody promised to outline all the tumour.
    return replace(labelled.request, annotations=trainings().annotations_of(regions), unmarked=SKIP)


def advanced(request: TrainRequest, encodes: bool) -> TrainRequest:
    # A setting that has been changed must not hide.
    with st.expander(
        "Advanced", not address.view().keys().isdisjoint(["encoder", "method", "folds"])
    ):
        encoder = DEFAULT_ENCODER
        if encodes:
            kept = address.widget("encoder", DEFAULT_ENCODER, CATALOGUE)
            encoder = st.selectbox("Encoder", CATALOGUE, **kept)
        kept = address.widget("method", "tpmil", METHODS)
        method = st.selectbox("Method", METHODS, 0, METHOD_TITLES.__getitem__, **kept)
        counts = [0, *range(2, 11)]
        folds = st.selectbox(
            "Folds of cross-validation",
            counts,
            format_func=lambda count: str(count or "Five, or as many as the hospitals allow"),
            **address.widget("folds", 0, counts),
        )
    options = queues().options
    return replace(
        request,
        encoder=None if encoder == DEFAULT_ENCODER else encoder,
        method=None if method == "tpmil" else method,
        folds=folds or None,
        precision=options.precision if encodes and options.precision != "auto" else None,
        device=None if options.device == "auto" else options.device,
    )


def _sheets(folder: Path) -> tuple[tuple[Path, ...], str | None]:
    project, chosen = session.project(), address.get("sheets", {}, private=True)
    if isinstance(chosen, dict) and chosen.get("folder") == str(folder):
        paths = tuple(map(Path, chosen["paths"]))
    else:
        # A run's own table is frozen, and would miss what has changed in the sheet since.
        paths = (project.sheet,) if project.sheet and not is_run(project.sheet.parent) else ()
    library().allowlist.check(*paths)
    with st.container(horizontal=True, gap="xsmall", key="sheets"):
        for place, title in enumerate([path.name for path in paths] or ["Choose a sheet"]):
            if st.button(markup.plain(title), f"sheet-{place}", icon=":material/table:"):
                _choose_sheet(folder, paths, place)
        if len(paths) == 1 and st.button(
            "Add a second table", icon=":material/add:", type="tertiary"
        ):
            _choose_sheet(folder, paths, 1)
    if not paths:
        st.caption("An Excel or CSV sheet with a row for each slide, or for each patient.")
        return paths, None
    found = library().label_columns(paths)
    columns, usual = found.labels, found.usual
    if not columns:
        raise TPMILError(
            f"No column of {listed(path.name for path in paths)} looks like labels. It needs one "
            f"with 2 to {MOST_CLASSES} different values, such as diagnoses."
        )
    usual = project.label_column if project.label_column in columns else usual
    kept = address.widget("column", usual, columns, private=True)
    index = 0 if usual else None
    return paths, st.selectbox("Column of labels", columns, index, placeholder="Choose one", **kept)


@st.dialog("Choose a label sheet", width="medium")
def _choose_sheet(folder: Path, paths: tuple[Path, ...], place: int) -> None:
    def take(*new: Path) -> None:
        chosen = [*paths[:place], *new, *paths[place + 1 :]]
        address.put("sheets", {"folder": folder, "paths": chosen}, private=True)
        st.rerun()

    st.caption(
        "If one table has the patients' labels and the other each slide's patient, the two are "
        "joined."
        if place
        else "It needs a column of slide names or of patients, and a column of labels."
    )
    start = paths[0].parent if paths else folder
    path = browse(f"labels-path-{place}", start, choosers.SHEET_SUFFIXES)
    with st.container(horizontal=True):
        if st.button("Use this sheet", type="primary", disabled=not (path and path.is_file())):
            take(*filter(None, [path]))
        if place < len(paths) and st.button("Use none"):
            take()


def _reviews(slides: Slides) -> tuple[tuple[Path, ...], str | None]:
    """The class that each slide's readers agree on, as a sheet."""
    found = blind.opinions(slides.records.values())
    reviews = {n: (r, found[r.source]) for n, r in slides.records.items() if r.source in found}
    sure = {name: pair for name, pair in reviews.items() if pair[1].label}
    if disputed := [name for name, (_, opinions) in reviews.items() if opinions.is_disputed]:
        text = f"Left out until their readers agree: {listed(disputed, 5)}."
        markup.notice(f"{text} The Slides page lists them under “Readers disagree”.", "warning")
    if not sure:
        markup.notice(
            "The reviews give none of these slides a class yet. Review them in the Viewer."
        )
        return (), None
    table = review_table(list(sure.values())).assign(slide_id=list(sure))
    text = f"The reviews of {counted(len(sure), 'slide')} serve as the sheet."
    if unsure := [name for name, (_, opinions) in reviews.items() if not opinions.labels]:
        text += f" Left out as unsure: {listed(unsure, 3)}."
    if "case_id" not in table:
        text += " To name their patients, add a sheet on the Slides page."
    st.caption(markup.plain(text))
    return (trainings().sheet_of(table.filter(["slide_id", "case_id", "label"])),), "label"


def _classes(counts: dict[str, int], column: str) -> dict[str, str]:
    """The class that each of a column's labels counts as, or "" for one that is left out."""
    if len(counts) > MOST_CLASSES:
        raise TPMILError(f"This column has {len(counts):,} labels, too many to be classes.")
    changed = address.get("classes", {}, private=True)
    changed = changed.get(column, {}) if isinstance(changed, dict) else {}
    class_of = {label: changed.get(label, label) for label in sorted(counts, key=natural_order)}
    names = list(dict.fromkeys([*class_of, *filter(None, class_of.values()), ""]))

    def picked(label: str, key: str) -> None:
        name = " ".join((st.session_state[key] or "").split())
        name = next((each for each in names if name_key(each) == name_key(name)), name)
        others = {each: to for each, to in (changed | {label: name}).items() if each != to}
        address.put("classes", {column: others}, {column: {}}, private=True)

    row = st.container(horizontal=True, gap="xsmall", key="classes")
    for label, name in class_of.items():
        st.session_state[key := f"class-{label}"] = name
        row.selectbox(
            f"{markup.plain(label)} ({counted(counts[label], 'slide')})",
            names,
            format_func=lambda name: name or "Leave out",
            key=key,
            on_change=picked,
            args=(label, key),
            accept_new_options=True,
        )
    if class_of:
        st.caption("To merge labels, choose the same class for them, or type a new name.")
    return class_of


def _normal_class(classes: list[str]) -> str | None:
    usual, options = usual_normal_class(classes), ["", *classes]
    chosen = st.selectbox(
        "Normal class, with no tumour",
        options,
        format_func=lambda name: name or "None: every slide has tumour",
        **address.widget("normal", usual, options, private=True),
    )
    return chosen or None
