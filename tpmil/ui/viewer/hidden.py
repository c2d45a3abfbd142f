"""The Viewer, on a slide that a blind reader has yet to answer."""

from tpmil.cohort.records import SlideRecord
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.ui.shared.waiting import start
from tpmil.ui.state import session
from tpmil.ui.state.queues import queues


def analyse(record: SlideRecord) -> None:
    """Without a sign on the page, so that the answer is ready when the reader has saved."""
    (task,) = queues().tasks(session.run(), [record])
    if not (task.refusal or task.outcome()):
        start(queues().analyses, AnalyseJob(task))
