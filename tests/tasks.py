"""Tasks for tests of the pipeline, the store and the app."""

from dataclasses import replace

from tpmil.cohort.records import make_records
from tpmil.files import demo_model_path
from tpmil.model.run import load_model
from tpmil.pipeline.slide.analyse import AnalyseJob
from tpmil.pipeline.slide.encoding import EncoderOptions
from tpmil.pipeline.slide.task import plan_tasks
from tpmil.progress import ignore_progress

ALL_TISSUE = ((0.5, 0.5, 2, (226, 150, 190)),)


def task_for(path, model=None, *, features=None, precision="auto", **changes):
    """A slide or a feature file under a model, by default the demo's."""
    records = make_records([path], features and {path.stem: features})
    run = load_model(model or demo_model_path())
    (task,) = plan_tasks(run, records, EncoderOptions(precision=precision))
    return replace(task, **changes)


def analysed(path, *model, **options):
    """The analysis that the app's job stores."""
    task = task_for(path, *model, **options)
    AnalyseJob(task).run(ignore_progress)
    return task.analysis()
