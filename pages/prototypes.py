"""What each prototype stands for, and how the prototypes relate."""

from itertools import combinations

import streamlit as st

from tpmil.analysis.survey import prototype_distances
from tpmil.export import charts, wording
from tpmil.export.colours import class_colours
from tpmil.ui import bar, markup, patches, session
from tpmil.ui.waiting import finish
from tpmil.workspace.cohort import SurveyJob, flattery
from tpmil.workspace.models import cached_run
from tpmil.workspace.workspace import workspace

row = bar.folder_and_model()
entries = bar.entries()
patches.answer_clicks(entries)
run = cached_run(session.choice().model)
model = run.model
if not model.prototypes:
    markup.empty("No prototypes", wording.NO_PROTOTYPES)
    st.stop()
slides = list(bar.analysed(entries).items())
job = SurveyJob(tuple(task for _, task in slides))
survey = job.result() or finish(workspace().others, job)
count = f"{len(survey.slides):,} of {len(entries):,}"
row.caption(f"Drawn from the analysed slides: {count}. {flattery(run, job.tasks)}")
if survey.unfamiliar == len(survey.slides):
    markup.notice("These slides are all unfamiliar, so their patches are poor examples.", "warning")
elif survey.unfamiliar:
    row.caption(f"Unfamiliar slides, which give no examples: {survey.unfamiliar:,}.")
titles = [wording.title(name) for name in model.prototypes]
colours = class_colours(model.classes, model.normal_class)

st.subheader("The patches nearest to each prototype")
for index, name in enumerate(model.prototypes):
    markup.show("heading.html", text=titles[index], colour=colours[name])
    patches.gallery(f"nearest-{index}", slides, survey.gallery(index))

st.subheader("Borderline patches")
pairs = sorted(combinations(range(len(titles)), 2), key=lambda pair: not survey.gallery(*pair))
pair = st.selectbox(
    "Between",
    pairs,
    format_func=lambda pair: f"Between {titles[pair[0]]} and {titles[pair[1]]}",
    label_visibility="collapsed",
    width=380,
)
patches.gallery("borderline", slides, survey.gallery(*pair))

left, right = st.columns(2, gap="large")
with left:
    st.subheader("Distances between prototypes")
    markup.show("distances.html", names=titles, distances=prototype_distances(model))
    st.caption("In the model's full space. The closer two lie, the more alike they look to it.")
with right:
    st.subheader("Attention against distance")
    index = st.selectbox(
        "Prototype", range(len(titles)), 0, titles.__getitem__, label_visibility="collapsed"
    )
    markup.chart(charts.attention_figure(survey, model, index))

st.subheader("What each slide is made of")
names, labels = [entry.name for entry, _ in slides], [entry.label for entry, _ in slides]
markup.chart(charts.composition_figure(survey, model, names, labels))
st.caption(wording.AREA_CAVEAT)
