"""The worklist's parts: its filters, its queue and its table."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from tpmil.analysis.opinions import Opinions
from tpmil.cohort.records import SlideRecord
from tpmil.export.tables import reader_table, review_table
from tpmil.files import at_once
from tpmil.jobs.job import QueuedJob
from tpmil.jobs.queue import JobQueue
from tpmil.model.model import Model
from tpmil.phrases import counted
from tpmil.pipeline.cache_space import note_on_sizes
from tpmil.pipeline.slide.analyse import AnalyseJob, FirstLookJob, job_after
from tpmil.render.colours import model_colours
from tpmil.render.wording import (
    FIRST_LOOK,
    UNCHECKED_BRIEFLY,
    never_ruled_out,
    probability,
    scope,
    title,
)
from tpmil.store import cache
from tpmil.store.renewed import Renewed
from tpmil.tables import download_bytes
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.download import download_button
from tpmil.ui.shared.waiting import progress
from tpmil.ui.slides.row_cache import PAGE, View
from tpmil.ui.slides.rows import (
    ORDERS,
    ORDERS_WITHOUT_VERDICT,
    REVIEWS,
    STATUSES,
    Row,
    row_table,
    select,
)
from tpmil.ui.state import address, session
from tpmil.ui.state.library import library
from tpmil.ui.state.queues import queues

_DONE = "ok", "sample", "partial", "unfamiliar", "no_tissue"


def filters(model: Model, labelled: bool) -> dict[str, Any]:
    """The arguments of `select`."""
    row = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="filters")

    def kept(name: str, default: Any, options: Any = None) -> dict[str, Any]:
        return address.widget(name, default, options, options is None) | {
            "label_visibility": "collapsed"
        }

    def several(title: str, options: dict[str, str]) -> list[str]:
        bound = kept(title.lower(), [], options)
        return row.multiselect(
            title, options, format_func=options.__getitem__, placeholder=title, **bound
        )

    def by_verdict() -> dict[str, Any]:
        limits = [0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
        return {
            "predictions": several("Prediction", {name: name for name in model.classes}),
            "below": row.selectbox(
                "Confidence",
                limits,
                None,
                "Below {:.0%}".format,
                placeholder="Confidence",
                **kept("below", None, limits),
            ),
        }

    orders = list(ORDERS if model.gives_verdict else ORDERS_WITHOUT_VERDICT)
    return {
        "text": row.text_input(
            "Search", placeholder="Search", icon=":material/search:", **kept("search", "")
        ),
        **(by_verdict() if model.gives_verdict else {}),
        "statuses": several("Status", STATUSES),
        "verdicts": several("Review", REVIEWS),
        "order": row.selectbox(
            "Sort by",
            orders,
            0,
            lambda name: f"Sort: {name.lower()}",
            **kept("sort", "Name", orders),
        ),
        "undecided": len(never_ruled_out(model)) < len(model.classes)
        and row.checkbox("Another class not ruled out", **address.widget("undecided", False)),
        "mistaken": labelled
        and model.gives_verdict
        and row.checkbox("Differs from label", **address.widget("differs", False)),
    }


def page_number(wanted: dict[str, Any]) -> int:
    """Other filters, another order or another folder start again on the first page."""
    asked = wanted, session.project().slides
    if st.session_state.setdefault("worklist-asked", asked) != asked:
        address.put("page", None)
    st.session_state["worklist-asked"] = asked
    number = address.get("page", 1)
    return number if isinstance(number, int) and number > 0 else 1


def queue_line(view: View, slides: int) -> DeltaGenerator:
    queue, rows, shown = queues().analyses, view.rows, len(view.chosen)
    to_do = [row for row in rows if row.outcome.status in ("new", "failed")]
    queued = [row.task.key for row in rows if row.outcome.status in ("waiting", "running")]
    done = sum(row.outcome.status in _DONE for row in rows)
    line = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="queue")
    is_ready, icon = bool(to_do) and not view.unread, ":material/play_arrow:"
    if line.button("Analyse all", type="primary", icon=icon, disabled=not is_ready):
        queue.submit(job_after(row.task, row.first_look) for row in to_do)
        st.rerun()
    counts = f"{done:,} of {len(rows):,} analysed"
    # A visitor sees and stops only the work on this list, and not that of others.
    whole_queue = not library().is_shared
    is_busy = queued or (whole_queue and len(queue))
    if is_busy and line.button("Stop", icon=":material/stop:"):
        queue.cancel(None if whole_queue else queued)
        st.rerun()
    if view.unread:
        with line.container():
            reading(view, slides)
    elif is_busy:
        text = f"{counts} · {_work_left(queue)}"
        with line.container():
            progress("queue-progress", text=text, fraction=done / len(rows), every=2000)
    else:
        reviewed = sum(bool(row.opinions) for row in rows)
        matching = "" if shown == len(rows) else f" · {shown:,} shown"
        line.caption(f"{counts} · {reviewed:,} reviewed{matching}")
        states = (queue.state(row.task.key) for row in to_do)
        if left_over := sum(bool(state and state.phase == "cancelled") for state in states):
            left = counted(left_over, "slide")
            markup.notice(f"The queue was stopped, here or in another tab, with {left} to go.")
    sizes = [row.feature_bytes for row in rows]
    if not view.unread and (note := note_on_sizes(sizes, lambda: _cache_limit().latest())):
        markup.notice(note, "warning")
    return line


def reading(view: View, slides: int) -> None:
    read = slides - view.unread
    text = f"Reading the folder: {read:,} of {slides:,} slides. The list is not complete yet."
    progress("reading-progress", text=text, fraction=read / slides, every=1000)


@lru_cache(1)
def _cache_limit() -> Renewed[int]:
    return Renewed(cache.limit)


def _work_left(queue: JobQueue[QueuedJob]) -> str:
    """Until the first looks are done, the time of the rest is not known."""
    looks = len(queue.keys_of(FirstLookJob))
    left = queue.seconds_left(FirstLookJob if looks else AnalyseJob)
    text = f"{len(queue):,} in the queue"
    if looks:
        text += f" · first looks: {looks:,} to go"
        return text if left is None else f"{text}, about {markup.duration(left)}"
    return text if left is None else f"{text} · about {markup.duration(left)} left"


def downloads(
    line: DeltaGenerator,
    view: View,
    afresh: Callable[[], list[Row]],
    wanted: dict[str, Any],
    model: Model,
) -> None:
    """Each is made at the click, from rows that are all read `afresh`."""

    def worklist() -> bytes:
        return download_bytes(row_table(select(afresh(), **wanted), model))

    def reviews(make: Callable[[list[tuple[SlideRecord, Opinions]]], pd.DataFrame]) -> bytes:
        return download_bytes(make([(r.record, r.opinions) for r in afresh() if r.opinions]))

    obstacle = "" if any(row.opinions for row in view.rows) else "No slide has been reviewed yet."
    with line:
        download_button("This list", worklist, "worklist.csv")
        for text, make, name in (
            ("Reviews as a label sheet", review_table, "reviews.csv"),
            ("Every review", reader_table, "every-review.csv"),
        ):
            download_button(text, partial(reviews, make), name, obstacle)


def table(view: View, model: Model, labelled: bool) -> None:
    # The Viewer steps through the whole folder, and not through a list that is not complete.
    session.keep_order([] if view.unread else [row.record for row in view.chosen])
    if not (rows := view.on_screen):
        markup.empty("No slide matches", "Clear the search or a filter to see more.")
        return
    template = markup.macros("slides/worklist.html")
    colours = model_colours(model)
    items = [
        template.row(
            row,
            f"{url}/thumbnail.jpg",
            colours,
            probability(row.confidence or 0),
            STATUSES[row.outcome.status],
            REVIEWS[row.verdict],
            labelled,
            UNCHECKED_BRIEFLY * row.task.model.is_unchecked,
            title,
        )
        for row, url in zip(rows, at_once(url_of, (row.task for row in rows)), strict=True)
    ]
    if any(row.first_look for row in rows):
        st.caption(FIRST_LOOK)
    if not model.gives_verdict:
        keys = {title(name): colours[name] for name in model.prototypes}
        markup.show("slides/patterns.html", text=scope(model), colours=keys)
    head = template.head(labelled, model)
    clicked = components.clickable("worklist", "worklist", items, head, view.page)
    if view.pages > 1:
        _pager(view)
    if clicked:
        session.open_in_viewer(clicked)


def _pager(view: View) -> None:
    address.put("page", page := min(view.page, view.pages), 1)
    row = st.container(horizontal=True, vertical_alignment="center", key="pager")
    first, last = PAGE * (page - 1) + 1, min(PAGE * page, len(view.chosen))
    row.caption(f"Slides {first:,} to {last:,} of {len(view.chosen):,}")
    key = f"page-{page}"  # Streamlit warns if this widget is given its value in `address`'s way.
    row.pagination(
        view.pages,
        default=page,
        key=key,
        on_change=lambda: address.put("page", st.session_state[key], 1),
    )
