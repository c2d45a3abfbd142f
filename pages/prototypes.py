"""What each prototype stands for, and how the prototypes relate."""

import streamlit as st

from tpmil.analysis.prototype_summary import prototype_distances
from tpmil.pipeline.views.jobs import PrototypeSummaryJob
from tpmil.render import prototype_charts as charts
from tpmil.render import wording
from tpmil.render.colours import model_colours
from tpmil.render.map_words import map_words
from tpmil.ui.regions import marking
from tpmil.ui.shared import galleries, markup, patterns, toolbar
from tpmil.ui.shared.waiting import view_of
from tpmil.ui.state import address, session

row = toolbar.folder_and_model()
records = toolbar.records()
galleries.answer_clicks(records)
patterns.need(records)
model = session.run().model
if not model.prototypes:
    markup.end_with("No prototypes", wording.NO_PROTOTYPES)
marking.last_marking()
tasks = toolbar.analysed(records)
summary = view_of(PrototypeSummaryJob(tasks, model))
count = f"These patches come from {len(summary.slides):,} of the {len(records):,} slides."
row.caption(markup.plain(" ".join([count, *summary.notes, toolbar.not_analysed(records, tasks)])))
if summary.unfamiliar == len(summary.slides):
    markup.notice("These slides are all unfamiliar, so their patches are poor examples.", "warning")
elif summary.unfamiliar:
    row.caption(f"Unfamiliar slides left out: {summary.unfamiliar:,}.")
titles = [wording.title(name) for name in model.prototypes]
colours = model_colours(model)
names, labels = [task.record.name for task in tasks], [task.record.label for task in tasks]
words = map_words(model.method)

if model.gives_verdict:
    st.subheader("The patches nearest to each prototype")
    st.caption("A prototype is what the model has learnt as the typical tissue of a class.")
else:
    st.subheader(f"Typical patches of each {words.noun}")
    st.caption(f"{words.no_verdict} {words.caveat}")
if model.is_patterns:
    with st.popover("Give a pattern a class", icon=":material/sell:"):
        marking.pattern_form(tasks, records)
for index, name in enumerate(model.prototypes):
    markup.show("shared/heading.html", text=titles[index], colour=colours[name])
    if model.is_patterns and (slide := summary.sole_slide(index)) is not None:
        st.caption(markup.plain(wording.sole_slide_note(names[slide])))
    galleries.gallery(f"nearest-{index}", tasks, summary.gallery(index))

st.subheader("Borderline patches")
pairs = {f"{own}-{rival}": (own, rival) for own, rival in summary.borders or [(0, 1)]}
pair = st.selectbox(
    "Between",
    pairs,
    format_func=lambda key: "Between {} and {}".format(*(titles[index] for index in pairs[key])),
    label_visibility="collapsed",
    width=520,
    **address.widget("between", next(iter(pairs)), pairs),
)
galleries.gallery("borderline", tasks, summary.gallery(*pairs[pair]))

left, *right = st.columns(2 if model.gives_verdict else 1, gap="large")
with left:
    st.subheader(f"Distances between {words.noun}s")
    markup.show("prototypes/distances.html", names=titles, distances=prototype_distances(model))
    st.caption("The smaller the distance, the more alike the two look to the model.")
if right:
    with right[0]:
        st.subheader("Attention against distance")
        indexes = range(len(titles))
        kept = address.widget("prototype", 0, indexes)
        index = st.selectbox(
            "Prototype", indexes, 0, titles.__getitem__, label_visibility="collapsed", **kept
        )
        markup.chart(charts.attention_figure(summary, model, index))

st.subheader("Tissue composition of each slide")
markup.chart(charts.composition_figure(summary, model, names, labels))
