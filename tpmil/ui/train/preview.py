"""What a model would learn from and what it would take, and the button that starts it."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.cohort.sheets import NO_PATIENTS
from tpmil.errors import TPMILError
from tpmil.evaluation.sites import site_caution
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.devices import describe
from tpmil.features.download import on_disk
from tpmil.features.recipe import DEFAULT_ENCODER, DEFAULT_RECIPE, Recipe
from tpmil.phrases import amount, counted
from tpmil.pipeline.training.estimate import Estimate, estimate
from tpmil.pipeline.training.measure import MeasureJob, Measurements, occasion
from tpmil.pipeline.training.preview import Preview, cautions
from tpmil.pipeline.training.request import CPU_SAMPLE, TrainRequest, default_sample
from tpmil.render.colours import class_colours
from tpmil.render.wording import encoder_note
from tpmil.ui.shared import markup, waiting
from tpmil.ui.state import address
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues
from tpmil.ui.state.trainings import trainings
from tpmil.ui.train import status
from tpmil.ui.train.choices import HOLD_OUT, Labelled, Slides

SAMPLES = {"sample": CPU_SAMPLE, "whole": None}
_NAME = "view-name"


def show(
    slides: Slides, labelled: Labelled, request: TrainRequest, patches: DeltaGenerator
) -> None:
    """The choice of patches is drawn into `patches`, now that the time of each is known."""
    job = _measure_job(labelled, request)
    measured = job.result()
    unusable = measured.unusable if measured else {}
    try:
        preview = library().preview(request, tuple(slides.records), tuple(unusable))
    except TPMILError:
        with patches:
            _patches(slides, request, {})
        raise
    out = trainings().folder_for_run(
        address.get("name", "", private=True) or _name(preview, slides)
    )
    options = _options(slides, replace(request, out=out))
    estimates = {key: estimate(r, preview, measured) for key, r in options.items() if measured}
    with patches:
        chosen = _patches(slides, request, estimates)
    request, cost = options[chosen], estimates.get(chosen)

    _cohort(preview, measured)
    st.subheader("Time and disk space")
    if cost:
        _cost(cost, request)
    is_ready = bool(cost) or _measuring(job)
    _start(request, _name(preview, slides), cost, is_ready)
    status.commands(request)


def _options(slides: Slides, request: TrainRequest) -> dict[str, TrainRequest]:
    if slides.features:
        return {"whole": request}
    options = {key: replace(request, sample=sample) for key, sample in SAMPLES.items()}
    return {
        key: replace(each, features=trainings().folder_for_features(each, slides.records))
        for key, each in options.items()
    }


def _patches(slides: Slides, request: TrainRequest, estimates: dict[str, Estimate]) -> str:
    if slides.features:
        st.caption(markup.plain(f"It learns from the feature files in {slides.features.name}."))
        return "whole"
    titles = {"sample": f"{CPU_SAMPLE:,} patches a slide", "whole": "Whole slides"}
    captions = {
        "sample": "Spread evenly over the tissue. A small deposit can be missed.",
        "whole": "Every patch of tissue. Patches that are already encoded are reused.",
    }
    for key, cost in estimates.items():
        captions[key] = f"About {markup.duration(cost.seconds)}. {captions[key]}"
    usual = "sample" if default_sample(queues().device, request.normal_class) else "whole"
    chosen = st.radio(
        "Patches",
        titles,
        format_func=titles.__getitem__,
        captions=list(captions.values()),
        label_visibility="collapsed",
        **address.widget("patches", usual, titles),
    )
    if chosen == "sample" and request.normal_class:
        markup.notice(
            "A sample that misses a slide's tumour teaches the model that normal tissue is tumour. "
            "With a normal class, whole slides are safer.",
            "warning",
        )
    return chosen


def _cohort(preview: Preview, measured: Measurements | None) -> None:
    roster, design, by_slide = preview.roster, preview.design, NO_PATIENTS in preview.notes
    st.subheader("What the model will learn from")
    markup.show(
        "train/cohort.html",
        classes=preview.by_class(),
        colours=class_colours(roster.classes, roster.normal_class),
        normal=roster.normal_class,
        sites=preview.by_site(),
        patients=roster.rows.case_id.nunique(),
        notes=[note for note in preview.notes if note != NO_PATIENTS],
        folds=len(design.splits),
        unit="hospitals" if design.sites_held_out else "slides" if by_slide else "patients",
    )
    if measured and measured.unusable:
        status.failures(measured.unusable, "{} cannot be encoded, and will be left out:")
    recipe = Recipe.from_json(measured.recipe) if measured else None
    warnings = [NO_PATIENTS * by_slide, *cautions(roster.rows, roster.normal_class, recipe)]
    if not design.sites_held_out:
        warnings.append(site_caution(design.site_alone, False, remedy=f"tick “{HOLD_OUT}”"))
    for text in filter(None, warnings):
        markup.notice(text, "warning")


def _cost(cost: Estimate, request: TrainRequest) -> None:
    markup.show(
        "train/cost.html",
        cost=cost,
        encodes=bool(request.slides),
        device=describe(queues().device),
        amount=amount,
        counted=counted,
        duration=markup.duration,
    )
    if cost.missing_bytes:
        smaller = ", or take a sample of each slide" * bool(request.slides and not request.sample)
        markup.notice(
            f"There is not enough disk space: {library().workspace} needs about "
            f"{amount(cost.missing_bytes)} more. Free some space{smaller}.",
            "error",
        )


def _measure_job(labelled: Labelled, request: TrainRequest) -> MeasureJob:
    # The name's field is forgotten on other pages. What is stored is counted anew after those, and
    # not at every click, since an analysis in the background keeps adding to it.
    if _NAME not in st.session_state or "stores" not in st.session_state:
        st.session_state.stores = occasion(trainings().features)
    return MeasureJob(
        labelled.records,
        request.encoder or DEFAULT_ENCODER,
        request.options.method,
        queues().options,
        trainings().features,
        st.session_state.stores,
    )


def _measuring(job: MeasureJob) -> bool:
    """Show how far it is, and say whether it has been given up, so that nothing need wait."""
    queue, spec = queues().analyses, CATALOGUE[job.encoder]
    is_at_hand = job.encoder == DEFAULT_ENCODER or on_disk(spec.repository, spec.file)
    # A foundation model is gigabytes, which choosing it from a list must not download.
    if not (is_at_hand or queue.state(job.key)):
        markup.notice(encoder_note(replace(DEFAULT_RECIPE, encoder=job.encoder)))
        if not st.button("Download the encoder", icon=":material/download:"):
            return False
    waiting.start(queue, job)
    waiting.wait_for(queue, job)
    state = queue.state(job.key)
    return bool(state and not state.active)


def _start(request: TrainRequest, name: str, cost: Estimate | None, is_ready: bool) -> None:
    earlier = trainings().like(request)
    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", key="start"):
        kept = address.widget("name", "", private=True)
        st.text_input("Name of the model", placeholder=name, disabled=bool(earlier), **kept)
        title, icon = ("Show that model", "visibility") if earlier else ("Train", "play_arrow")
        pressed = st.button(
            title,
            "train",
            type="primary",
            icon=f":material/{icon}:",
            disabled=not (is_ready or earlier),
        )
    if earlier:
        markup.notice(f"“{earlier.name}” was started with the same slides, labels and settings.")
    if pressed:
        status.choose(trainings().start(request, cost.training_seconds if cost else None))
        address.put("name", None)
        st.rerun()


def _name(preview: Preview, slides: Slides) -> str:
    classes = preview.roster.classes
    return " or ".join(classes) if len(classes) == 2 else f"{slides.folder.name} model"
