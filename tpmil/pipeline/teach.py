"""From regions on slides to a model that maps them. It takes stored features, and never encodes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tpmil.analysis.scoring import check_fit
from tpmil.annotations.annotation import class_title
from tpmil.cohort.records import make_records
from tpmil.errors import BadOption, TPMILError, explain
from tpmil.features.bag import Bag
from tpmil.features.files import find_feature_files, read_bag
from tpmil.features.recipe import Recipe
from tpmil.files import output_folder
from tpmil.jobs.job import attempt
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.model import TAUGHT, Model
from tpmil.model.run import FINAL_MODEL, Run, load_model
from tpmil.phrases import counted, listed
from tpmil.pipeline.annotations import annotations_of
from tpmil.pipeline.slide.analyse import AnalyseJob, given_features, is_encoded
from tpmil.pipeline.slide.regions import includes_tissue
from tpmil.pipeline.slide.task import SlideTask
from tpmil.pipeline.training.options import TrainOptions
from tpmil.progress import Progress, ProgressCallback, ignore_progress, say, say_notes
from tpmil.progress_bar import progress_bar
from tpmil.render.map_words import map_words
from tpmil.store.features import FeatureStore
from tpmil.training.examples import Regions, class_names, gather_examples
from tpmil.training.teaching import taught_model

_WITHOUT_LABELS = (
    *("features", "annotations", "region_classes", "out", "description", "device"),
    *("encoder", "mpp", "patch_size", "input_size"),
)


def teach_from_files(given: Mapping[str, object], progress: ProgressCallback | None) -> Run:
    """What `train` does when it has annotations and no labels."""
    if extra := [f"--{name.replace('_', '-')}" for name in given if name not in _WITHOUT_LABELS]:
        raise BadOption(f"Without --labels there is no use for {listed(extra)}.")
    options = TrainOptions.of({**given, "labels": []})
    if not (records := make_records(list(find_feature_files(options.features).values()))):
        raise TPMILError(f"There are no feature files in {options.features}.")
    found = annotations_of(records, options.annotations, region_classes=options.region_classes)
    with progress_bar(progress) as report, output_folder(options.out):
        if any(options.out.glob("[!.]*")):
            raise TPMILError(
                f"{options.out} is already in use: it holds other files.",
                "Choose a new folder with --out.",
            )

        def slides() -> Iterator[tuple[Bag, Regions]]:
            for done, (path, regions) in enumerate(found.regions.items()):
                report(Progress("Reading features", done, len(found.regions)))
                yield read_bag(path), regions

        say_notes(report, *found.notes)
        names = class_names(found.regions.values())
        examples = gather_examples(slides(), len(found.regions), names, options.recipe)
        say_notes(report, *examples.notes)
        model = taught_model(examples)
        about = replace(model.description, text=options.description or model.description.text)
        write_checkpoint(replace(model, description=about), options.out / FINAL_MODEL)
        for name, features in examples.marked.items():
            say(report, f"{class_title(name)}: {counted(len(features), 'patch')}")
        say(report, map_words(TAUGHT).no_verdict, f"The model is {options.out / FINAL_MODEL}.")
    return load_model(options.out / FINAL_MODEL)


def teach(slides: Mapping[SlideTask, Regions], base: Model | None, path: Path) -> tuple[str, ...]:
    """Write the model of these slides' regions to `path`, and return what it had to leave out.

    With a `base`, it is that model's map, corrected.
    """
    notes = []

    def stored() -> Iterator[tuple[Bag, Regions]]:
        for task, regions in slides.items():
            try:
                bag = _stored_features(task)
                if base:
                    check_fit(bag, base)
                yield bag, regions
            except (TPMILError, OSError) as error:
                notes.append(f"The regions of {task.record.name} are not used. {explain(error)}")

    try:
        names = class_names(slides.values(), base)
        examples = gather_examples(stored(), len(slides), names, base.recipe if base else Recipe())
        write_checkpoint(taught_model(examples, base), path)
    except TPMILError as error:
        raise TPMILError(" ".join([error.message, *notes[:3]])) from error
    return *notes, *examples.notes


def score_if_stored(task: SlideTask) -> None:
    """Here and now, since a worker may be busy or not yet started. The queue does the others."""
    with suppress(TPMILError, OSError):
        is_stored = task.record.features or (task.model.recipe.weights and is_encoded(task))
        if is_stored and not includes_tissue(task):
            attempt(AnalyseJob(task), ignore_progress)


def _stored_features(task: SlideTask) -> Bag:
    """Of a slide that is still being encoded, those that there are so far."""
    with task.open() as slide:
        if task.record.features:
            return given_features(task, slide)
        assert slide
        recipe = task.model.recipe
        store = not recipe.gaps and FeatureStore(
            slide, recipe, task.options.precision, task.folders
        )
        if not (bag := store and store.find()):
            raise TPMILError("It needs to be analysed first. Open it, and wait for its map.")
        return bag
