"""The list of a slide's regions, as the Viewer shows it. Its script is list.js."""

from collections.abc import Sequence

from tpmil.cohort.records import SlideRecord
from tpmil.pipeline.slide.task import SlideTask
from tpmil.ui.regions.listing import offer
from tpmil.ui.shared import components


def region_list(task: SlideTask, records: Sequence[SlideRecord]) -> None:
    # Where there is a viewer, that opens the regions, and the list follows it.
    slide = None if task.record.slide else offer(task, records)
    components.mount("regions/list", "region-list", {"slide": slide}, saved=lambda _: None)
