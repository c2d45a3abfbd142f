"""The open slide's patient: their other slides, and what all of them say together."""

import re

import streamlit as st

from tpmil.analysis.outcome import Outcome
from tpmil.cohort.records import SlideRecord
from tpmil.model.model import Model
from tpmil.phrases import counted
from tpmil.pipeline.case import CaseResult, case_result, patient_of, slides_of_patient
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.task import SlideTask
from tpmil.render import wording
from tpmil.render.colours import model_colours
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.waiting import progress
from tpmil.ui.slides.rows import STATUSES
from tpmil.ui.state import address, blind, session
from tpmil.ui.state.queues import queues

_MOST_SLIDES = 200


def panel(record: SlideRecord, records: list[SlideRecord]) -> None:
    """Nothing shows for a patient with one slide."""
    own = slides_of_patient(record, records)
    if len(own) < 2:
        return
    template = markup.macros("viewer/case.html")
    head = template.head(patient_of(record), len(own))
    if len(own) > _MOST_SLIDES:
        st.html(head + template.notes(["That is too many to combine. Check the patient column."]))
        return
    tasks, model = session.tasks(own), session.run().model
    outcomes = [task.outcome() for task in tasks]
    colours = model_colours(model)
    items = [
        template.slide(
            task.record,
            _short_name(task.record),
            url_of(task),
            record,
            _caption(task, outcome),
            colours,
        )
        for task, outcome in zip(tasks, outcomes, strict=True)
    ]
    data = {"layout": "case", "items": items, "head": head}
    components.mount("shared/list", "case", data, click=lambda key: address.put("slide", key))
    if not model.gives_verdict:
        return
    if hidden := sum(map(blind.is_hidden, tasks)):
        text = f"The combined result is hidden until you have read all of them ({hidden} to go)."
        st.html(template.notes([text]))
        return
    result = case_result(outcomes, model)
    st.html(
        template.together(
            result,
            wording.probability(result.probability if result else 0),
            None in outcomes,
            _notes(result, outcomes, model),
        )
    )
    pairs = zip(tasks, outcomes, strict=True)
    _complete([task for task, outcome in pairs if not outcome and task.record.key != record.key])


def _short_name(record: SlideRecord) -> str:
    """Names that begin with the patient's would all be cut off before they differ."""
    pattern = rf"^{re.escape(patient_of(record))}[-_. ]+(?=.)"
    return re.sub(pattern, "", record.name)


def _caption(task: SlideTask, outcome: Outcome | None) -> str:
    if blind.is_hidden(task):
        return "Not read yet"
    if outcome:
        return outcome.prediction or STATUSES[outcome.status]
    state = queues().analyses.state(task.key)
    return STATUSES.get(state.phase if state else "", STATUSES["new"])


def _notes(result: CaseResult | None, outcomes: list[Outcome | None], model: Model) -> list[str]:
    """All that makes the answer less than that of the whole case."""
    notes = []
    if result:
        notes.append(wording.not_ruled_out(wording.rivals(result.not_ruled_out, model)))
        if result.used < len(outcomes):
            notes.append(f"From {result.used} of {len(outcomes)} slides.")
        if model.is_unchecked:
            notes.append(f"{wording.UNCHECKED_BRIEFLY}.")
    if due := outcomes.count(None):
        notes.append(f"Not analysed yet: {counted(due, 'slide')}, which may change the answer.")
    finished = [outcome for outcome in outcomes if outcome]
    if without := sum(not outcome.prediction for outcome in finished):
        notes.append(f"Left out: {counted(without, 'slide')} with no prediction.")
    if partly := sum(outcome.status in ("partial", "sample") for outcome in finished):
        notes.append(f"Analysed only in part: {counted(partly, 'slide')}.")
    return list(filter(None, notes))


def _complete(due: list[SlideTask]) -> None:
    """Offer to analyse the other slides, and follow them through the queue."""
    queue = queues().analyses
    active = [task for task in due if (state := queue.state(task.key)) and state.active]
    if active:
        progress("case-progress", url=f"api/jobs/{active[0].key}")
    elif due:
        jobs = list(map(AnalyseJob, due))
        title = "Analyse the other slide" + "s" * (len(due) > 1)
        st.button(title, on_click=lambda: queue.submit(jobs, first=True), width="stretch")
