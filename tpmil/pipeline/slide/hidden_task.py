"""The task that stands in for a slide's own while a blind reader has not answered it."""

from dataclasses import dataclass, fields, replace

from tpmil.pipeline.slide.task import SlideTask

HIDDEN = "This is hidden until you have saved your review of the slide."


@dataclass(frozen=True, eq=False)
class HiddenTask(SlideTask):
    """It opens the slide, but has no label, and finds nothing that the model has made.

    Results, first looks and maps are all stored under a task's settings. These are not the real
    task's, and nothing is ever stored under them, since the task refuses to be analysed.
    """

    reader: str = ""

    @classmethod
    def of(cls, task: SlideTask, reader: str) -> "HiddenTask":
        same = {field.name: getattr(task, field.name) for field in fields(SlideTask)}
        record = replace(task.record, label="")
        return replace(cls(**same), record=record, refusal=HIDDEN, reader=reader)

    @property
    def _settings(self) -> tuple[object, ...]:
        return *super()._settings, "hidden from", self.reader
