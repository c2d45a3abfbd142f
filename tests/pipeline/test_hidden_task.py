from dataclasses import replace

import pytest

from tests.drawing import PINK
from tests.models import write_colour_model, write_plain_slide
from tests.tasks import task_for
from tpmil.errors import TPMILError
from tpmil.pipeline.slide import first_look
from tpmil.pipeline.slide.analyse import AnalyseJob, FirstLookJob, analyse_slide
from tpmil.pipeline.slide.hidden_task import HiddenTask
from tpmil.pipeline.slide.provisional_map import ProvisionalMap, provisional_of
from tpmil.progress import ignore_progress


def test_nothing_that_the_model_has_made_is_found_under_a_hidden_task(tmp_path, monkeypatch):
    for name, patches in ("PATCHES", 16), ("SMALL", 32):
        monkeypatch.setattr(first_look, name, patches)
    slide = write_plain_slide(tmp_path / "a.tiff", PINK, (256, 256))
    task = task_for(slide, write_colour_model(tmp_path / "model.safetensors"))
    task = replace(task, record=replace(task.record, label="Tumour"))
    hidden = HiddenTask.of(task, "Reader")

    FirstLookJob(task).run(ignore_progress)
    assert first_look.first_look_of(task) and not first_look.first_look_of(hidden)
    with task.open() as opened, ProvisionalMap(task) as preview:
        analyse_slide(task, opened, preview=preview)
        assert provisional_of(task) and not provisional_of(hidden)
    assert task.outcome() and task.analysis()
    assert (hidden.outcome(), hidden.analysis(), hidden.record.label) == (None, None, "")
    # Even code that clears the refusal finds no result, and no two readers share an address.
    assert replace(hidden, refusal="").outcome() is None
    assert len({task.key, hidden.key, HiddenTask.of(task, "Another").key}) == 3
    with pytest.raises(TPMILError, match="hidden until"):
        AnalyseJob(hidden).run(ignore_progress)
