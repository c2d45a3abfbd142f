"""The time that a sample saves: a first look, and a cross-validated model, against whole slides.

    python -m benchmarks.sample_speed [--encoded SLIDES] [--whole-seconds SECONDS]

Each slide is drawn, encoded and deleted in turn. Loading the encoder is not timed. Finding the
tissue is, and so is all of `tpmil train`. Other options are passed on to that.
"""

import argparse
import math
import os
import secrets
import statistics
import sys
import time
from contextlib import suppress
from itertools import count

import pandas as pd

from benchmarks.large_slides import TILE, tissue_block, write_large_slide
from benchmarks.measuring import measure, scratch
from tests.tasks import task_for
from tpmil.features.recipe import DEFAULT_RECIPE
from tpmil.pipeline.extract import extract
from tpmil.pipeline.slide.analyse import FirstLookJob
from tpmil.pipeline.slide.encoding import EncoderOptions, load_encoder
from tpmil.pipeline.slide.first_look import first_look_of
from tpmil.progress import Stopped, ignore_progress

LABELS = "Adenocarcinoma", "Squamous"


def fresh_slides(root, patches):
    """Of each class in turn. Their sizes differ, so that none is served another's features."""
    blocks = [tissue_block(root, secrets.randbelow(10**6), label) for label in LABELS]
    side = round(TILE * math.sqrt(2.4 * patches))
    for number in count():
        path = root / f"drawn{number}.tiff"
        write_large_slide(path, blocks[number % 2], (side, side + number), patches)
        yield path
        path.unlink()


def timed(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def first_look_seconds(path):
    task = task_for(path)
    load_encoder(task.model.recipe, task.options, ignore_progress)
    seconds = timed(FirstLookJob(task).run, ignore_progress)
    assert first_look_of(task), "The slide is too small for a first look."
    return seconds


def whole_seconds(path, out, most):
    """After `most` seconds it is stopped, and the rest is reckoned at the rate so far."""
    start, marks = time.perf_counter(), []

    def note(step):
        if step.detail == "Analysing":
            marks.append((time.perf_counter() - start, step.done))
            if most and marks[-1][0] > most:
                raise Stopped

    with suppress(Stopped):
        return timed(extract, path, out, progress=note)
    (begun, first), (ended, last) = marks[0], marks[-1]
    print(f"The whole slide was stopped at {last:.0%}, and its time is reckoned from that.")
    return ended + (1 - last) * (ended - begun) / (last - first)


def training_seconds(root, slides, options):
    """If fewer slides were encoded than the cohort has, their files stand for several."""
    files, rows = sorted((root / "samples").glob("*.h5"), key=os.path.getmtime), []
    (root / "cohort").mkdir()
    for number in range(slides):
        (root / "cohort" / f"slide{number}.h5").hardlink_to(files[number % len(files)])
        rows.append({"slide_id": f"slide{number}", "label": LABELS[number % len(files) % 2]})
    pd.DataFrame(rows).to_csv(root / "labels.csv", index=False)
    inputs = "--features", root / "cohort", "--labels", root / "labels.csv", "--out", root / "run"
    return measure(sys.executable, "-m", "tpmil", "train", *inputs, *options).seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--patches", type=int, default=20_000, help="of each slide")
    parser.add_argument("--slides", type=int, default=100, help="of the cohort")
    parser.add_argument("--sample", type=int, default=1000)
    parser.add_argument("--looks", type=int, default=3, help="first looks to time")
    parser.add_argument("--encoded", type=int, help="time only this many samples, two or more")
    parser.add_argument("--whole-seconds", type=float, help="time the whole slide only this long")
    options, more = parser.parse_known_args()
    with scratch() as root:
        slides = fresh_slides(root, options.patches)
        look = statistics.median(first_look_seconds(next(slides)) for _ in range(options.looks))
        load_encoder(DEFAULT_RECIPE, EncoderOptions(), ignore_progress)
        whole = whole_seconds(next(slides), root / "whole", options.whole_seconds)
        print(f"A whole slide: {whole:.0f} s, or {options.patches / whole:.0f} patches a second")
        print(f"Its first look: {look:.1f} s, or 1/{whole / look:.1f} of that", flush=True)
        asked = {"out": root / "samples", "sample": options.sample, "progress": ignore_progress}
        encoding = options.slides * statistics.fmean(
            timed(extract, next(slides), **asked) for _ in range(options.encoded or options.slides)
        )
        training = training_seconds(root, options.slides, more)
    print(
        f"{options.slides} slides: {encoding / 60:.1f} min for samples and {training / 60:.1f} min",
        f"to train, or 1/{options.slides * whole / (encoding + training):.1f} of the",
        f"{options.slides * whole / 60:.0f} min that encoding them whole takes",
    )


if __name__ == "__main__":
    main()
