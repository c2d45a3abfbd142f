"""The worklist's parts: its filters, its queue and its table."""

from typing import Any

import streamlit as st

from tpmil.export.tables import review_table
from tpmil.model.model import Model
from tpmil.pipeline.analyse import AnalyseJob
from tpmil.pipeline.space import space_note
from tpmil.render.colours import class_colours
from tpmil.render.wording import probability
from tpmil.tables import table_bytes
from tpmil.ui.server.served import url_of
from tpmil.ui.shared import components, markup
from tpmil.ui.shared.waiting import progress
from tpmil.ui.slides.rows import ORDERS, REVIEWS, STATUSES, Row
from tpmil.ui.state import session
from tpmil.ui.state.queues import queues

_MOST_ROWS = 2000


def filters(model: Model) -> dict[str, Any]:
    """The arguments of `select`. They are kept while the user is away reading a slide."""
    row = st.container(horizontal=True, gap="xsmall", key="filters")
    kept: dict[str, Any] = {"label_visibility": "collapsed", "persist_state": "session"}

    def several(title: str, options: dict[str, str]) -> list[str]:
        return row.multiselect(
            title, options, format_func=options.__getitem__, key=title, placeholder=title, **kept
        )

    return {
        "text": row.text_input(
            "Search", key="search", placeholder="Search", icon=":material/search:", **kept
        ),
        "predictions": several("Prediction", {name: name for name in model.classes}),
        "below": row.selectbox(
            "Confidence",
            [0.6, 0.7, 0.8, 0.9, 0.95, 0.99],
            None,
            "Below {:.0%}".format,
            key="below",
            placeholder="Confidence",
            **kept,
        ),
        "statuses": several("Status", STATUSES),
        "verdicts": several("Review", REVIEWS),
        "order": row.selectbox(
            "Sort by", ORDERS, 0, lambda name: f"Sort: {name.lower()}", key="sort", **kept
        ),
    }


def queue_line(rows: list[Row], shown: int) -> None:
    queue = queues().analyses
    to_do = [AnalyseJob(row.task) for row in rows if row.outcome.status in ("new", "failed")]
    done = sum(row.outcome.status in ("ok", "partial", "unfamiliar", "no_tissue") for row in rows)
    line = st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="queue")
    if line.button("Analyse all", type="primary", icon=":material/play_arrow:", disabled=not to_do):
        queue.submit(to_do)
        st.rerun()
    counts = f"{done:,} of {len(rows):,} analysed"
    # By the rows too, which may have been read a moment before the last slide finished.
    if len(queue) or any(row.outcome.status in ("waiting", "running") for row in rows):
        if line.button("Stop", icon=":material/stop:"):
            queue.cancel()
            st.rerun()
        left = queue.seconds_left()
        pace = "" if left is None else f" · about {markup.duration(left)} left"
        text = f"{counts} · {len(queue):,} in the queue{pace}"
        with line.container():
            progress("queue-progress", text=text, fraction=done / len(rows), every=2000)
    else:
        reviewed = sum(row.review is not None for row in rows)
        matching = "" if shown == len(rows) else f" · {shown:,} shown"
        line.caption(f"{counts} · {reviewed:,} reviewed{matching}")
    reviews = [(row.record, row.review) for row in rows if row.review]
    line.download_button(
        "Reviews as a label sheet",
        lambda: table_bytes(review_table(reviews)),
        "reviews.csv",
        "text/csv",
        on_click="ignore",
        icon=":material/download:",
        disabled=not reviews,
    )
    if note := space_note([row.task for row in rows if not row.outcome.patches]):
        markup.notice(note, "warning")


def table(rows: list[Row], model: Model, labelled: bool) -> None:
    st.session_state.order = [row.record.key for row in rows]
    if not rows:
        markup.empty("No slide matches", "Clear the search or a filter to see more.")
        return
    template = markup.macros("slides/worklist.html")
    colours = class_colours(model.classes, model.normal_class)
    items = [
        template.row(
            row,
            f"{url_of(row.task)}/thumbnail.jpg",
            colours.get(row.outcome.prediction or ""),
            probability(row.confidence or 0),
            STATUSES[row.outcome.status],
            REVIEWS[row.verdict],
            labelled,
        )
        for row in rows[:_MOST_ROWS]
    ]
    clicked = components.clickable("worklist", "worklist", items, template.head(labelled))
    if len(rows) > _MOST_ROWS:
        st.caption(f"The first {_MOST_ROWS:,} are shown. Search or filter to reach the others.")
    if clicked:
        session.open_in_viewer(clicked)
