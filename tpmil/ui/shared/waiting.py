"""Showing a background job until it is done."""

from typing import NoReturn

import streamlit as st

from tpmil.jobs.job import QueuedJob
from tpmil.jobs.queue import JobQueue
from tpmil.pipeline.views.jobs import ViewJob
from tpmil.ui.shared import components, markup
from tpmil.ui.state.queues import queues


def start(queue: JobQueue[QueuedJob], job: QueuedJob) -> None:
    """Put the job first, once: two tabs must not keep taking the place from each other."""
    state = queue.state(job.key)
    is_new = st.session_state.get(f"started-{id(queue)}") != job.key
    st.session_state[f"started-{id(queue)}"] = job.key
    if state is None or (is_new and (state.active or not state.text)):
        queue.submit([job], first=True)


def finish(queue: JobQueue[QueuedJob], job: QueuedJob) -> NoReturn:
    """End the page with the job's progress, for a page that has nothing to show without it."""
    start(queue, job)
    with st.container(key="waiting"):
        wait_for(queue, job, cancellable=True)
    raise markup.PageEnd


def view_of[View](job: ViewJob[View]) -> View:
    """The page ends here with the job's progress, unless its view is stored or is quick to make."""
    return job.result_now() or finish(queues().views, job)


def view_or_progress[View](job: ViewJob[View]) -> View | None:
    """Like `view_of`, for a part of a page: None, with a progress bar, until the view is ready."""
    if not (view := job.result_now()):
        start(queues().views, job)
        wait_for(queues().views, job)
    return view


def wait_unseen(queue: JobQueue[QueuedJob], job: QueuedJob, every: int = 0) -> None:
    """Like `wait_for`, on a page that has enough to show meanwhile. Only a failure is seen."""
    with st.container(key=f"unseen-{job.key}"):
        wait_for(queue, job, every=every)


def wait_for(
    queue: JobQueue[QueuedJob], job: QueuedJob, *, cancellable: bool = False, every: int = 0
) -> None:
    """A progress bar, which runs the page again when the job ends, and `every` so many ms."""
    state = queue.state(job.key)
    if state and not state.active:
        stopped = state.phase == "cancelled"
        markup.notice(state.text or "This was cancelled.", "note" if stopped else "error")
        label = "Continue" if stopped else "Try again"
        st.button(label, f"again-{job.key}", on_click=lambda: queue.submit([job], first=True))
        return
    progress(f"progress-{job.key}", url=f"api/jobs/{job.key}", every=every)
    if cancellable:
        st.button("Cancel", f"cancel-{job.key}", on_click=queue.cancel, args=([job.key],))


def progress(key: str, **data: object) -> None:
    """The browser does the polling: Streamlit's own timers can fire into a page that has gone."""
    components.mount("shared/progress", key, data, tick=lambda _: None)
