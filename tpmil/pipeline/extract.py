"""From slides to a folder of feature files."""

from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

import pandas as pd

from tpmil.analysis.outcome import Outcome
from tpmil.analysis.scoring import ink_note
from tpmil.cohort.records import SlideRecord, make_records
from tpmil.errors import TPMILError
from tpmil.features.catalogue import given_recipe
from tpmil.features.devices import describe
from tpmil.features.files import check_replaceable, read_header, write_bag
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.files import output_folder
from tpmil.phrases import counted
from tpmil.pipeline.batch import (
    Paths,
    SlideCallback,
    absolute_paths,
    check_unique,
    run_batch,
    table_row,
)
from tpmil.pipeline.slide.encoding import EncoderOptions, encode_slide, load_encoder, precision_note
from tpmil.pipeline.slide.task import FEATURE_FOLDERS, corrections_of, feature_folders
from tpmil.progress import ProgressCallback
from tpmil.progress_bar import progress_bar
from tpmil.slides.finding import find_slides
from tpmil.slides.identity import place_key
from tpmil.slides.slide import Corrections, open_slide
from tpmil.store.keys import content_of
from tpmil.store.settings import Settings


def extract(
    slides: Paths,
    out: Path | str,
    *,
    sample: int | None = None,
    encoder: str | None = None,
    weights: Path | str | None = None,
    mpp: float | None = None,
    patch_size: int | None = None,
    input_size: int | None = None,
    slide_mpp: float | None = None,
    keep_ink: bool = False,
    precision: str = "auto",
    device: str = "auto",
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    on_slide: SlideCallback | None = None,
) -> pd.DataFrame:
    """Encode the tissue of each slide into `out/<slide_id>.h5`, as `tpmil extract` does.

    With `sample`, only that many patches of each slide are encoded, and a later call adds to them.
    Returns each slide's slide_id, status, message and number of patches. A slide that fails does
    not raise an error. `progress` is called in place of printing, and `on_slide` as each ends.
    """
    if sample is not None and not (isinstance(sample, Integral) and sample > 0):
        raise TPMILError(
            f"A sample is a whole number of patches, such as 1000, and not {sample!r}."
        )
    inputs, out = absolute_paths(slides), Path(out).absolute()
    options = EncoderOptions(device, precision, Path(weights).absolute() if weights else None)
    recipe = given_recipe(encoder, mpp, patch_size, input_size).filled_from(DEFAULT_RECIPE)
    paths = find_slides(inputs)
    if not paths:
        raise TPMILError(f"There are no slides in {', '.join(map(str, inputs))}.")
    folders, records = feature_folders(out), make_records(paths)
    corrections = corrections_of(records, keep_ink)
    jobs = [
        ExtractJob(
            record, out, recipe, options, folders, corrections[record.source], slide_mpp, sample
        )
        for record in records
    ]
    with output_folder(out), progress_bar(progress) as report:
        Settings().remember(FEATURE_FOLDERS, out)
        outcomes = run_batch(jobs, out, scheduler, report, on_slide)
    table = pd.DataFrame(map(table_row, records, outcomes))
    return table.assign(patches=[outcome.patches for outcome in outcomes])


@dataclass(frozen=True)
class ExtractJob:
    """Writes one slide's feature file, unless that is there already."""

    record: SlideRecord
    out: Path
    recipe: Recipe
    options: EncoderOptions
    folders: tuple[Path, ...]
    corrections: Corrections
    fallback_mpp: float | None
    sample: int | None = None

    @property
    def needs(self) -> list[Path | None]:
        return [self.record.source, self.options.weights]

    def prepare(self, progress: ProgressCallback) -> str:
        encoder = load_encoder(self.recipe, self.options, progress)
        precision = "int8" if encoder.may_quantise else encoder.precision
        return f"Encoding with {self.recipe.encoder} on {describe(encoder.device)} in {precision}."

    def run(self, progress: ProgressCallback) -> Outcome:
        check_unique(self.record)
        path, target = self.record.source, self.out / f"{self.record.slide_id}.h5"
        recipe = load_encoder(self.recipe, self.options, progress).recipe
        with open_slide(path, **vars(self.corrections), fallback_mpp=self.fallback_mpp) as slide:
            check_replaceable(target, recipe, path)
            sample = self._sample_for(target)
            bag = encode_slide(
                slide,
                self.recipe,
                self.options,
                self.folders,
                progress,
                cached=False,
                sample=sample,
            )
        finished = bag.path == target and bag.recipe == recipe
        if not finished:
            write_bag(replace(bag, recipe=recipe, slide_place=place_key(path)), target)
        count = counted(len(bag), "patch")
        if bag.sampled_from:
            count = f"A sample of {len(bag):,} of its {bag.sampled_from:,} patches"
        kept = self.sample and len(bag) > self.sample
        notes = (
            count + (f", and {bag.lost:,} lost to damage." if bag.lost else "."),
            "Its file already held more than the sample, so all of it is kept." if kept else "",
            ink_note(bag.inked, bag.sampled_from or len(bag)),
            slide.scale_note,
            precision_note(bag.precision, self.options),
        )
        status, message = "partial" if bag.lost else "ok", " ".join(filter(None, notes))
        return Outcome(status, message=message, patches=len(bag), skipped=finished)

    def _sample_for(self, target: Path) -> int | None:
        """A slide's file only ever grows, since what it holds may have taken hours."""
        held = self.sample and read_header(target)
        if not (self.sample and held and held.slide_key == content_of(self.record.source)):
            return self.sample
        return max(self.sample, len(held) + held.lost) if held.sampled_from else None
