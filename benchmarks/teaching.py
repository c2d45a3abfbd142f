"""How good is a map that was taught, or corrected, by marking a few patches?

    TPMIL_TEST_DATA=... python -m benchmarks.teaching [--correct]

The marks and the unmarked patches are from one part of the colon patches, and the test is another.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from benchmarks.bags import SCENARIOS, colon_patches, lay_out, split_patches
from benchmarks.models import nearest_names, train
from tpmil.features.recipe import Recipe
from tpmil.model.model import NEGATIVE
from tpmil.training.examples import class_names, gather_examples
from tpmil.training.parallel import one_thread
from tpmil.training.teaching import taught_model

SCENARIO = SCENARIOS["colon 2-10%"]


def score(model, patches):
    return balanced_accuracy_score(patches.classes, nearest_names(model, patches.features))


def taught(patches, marked, unmarked, base=None):
    """From one slide of these rows of the patches, with a region over the marked ones."""
    slide = patches.where(np.concatenate([marked, unmarked]))
    is_marked = np.arange(len(slide.classes)) < len(marked)
    bag, regions = lay_out("slide", replace(slide, classes=np.where(is_marked, slide.classes, "")))
    names = class_names([regions], base)
    return taught_model(gather_examples([(bag, regions)], 1, names, Recipe()), base)


def pick(patches, count, rng, allowed=True):
    """So many rows of each class, and all the other rows."""
    rows = [np.flatnonzero((patches.classes == n) & allowed) for n in np.unique(patches.classes)]
    chosen = np.concatenate([rng.permutation(each)[:count] for each in rows])
    return chosen, np.setdiff1d(np.arange(len(patches.classes)), chosen)


def new_maps(seed):
    (patches, test), rng = split_patches(SCENARIO, seed), np.random.default_rng(seed)
    for count in 30, 10:
        marked, rest = pick(patches, count, rng)
        is_normal = patches.classes[rest] == NEGATIVE
        chances = np.where(is_normal, 0.94 / is_normal.sum(), 0.06 / (~is_normal).sum())
        sparse = rng.choice(rest, 3000, p=chances)
        for kind, unmarked in ("every class", rest), ("94% normal", sparse), ("none", rest[:0]):
            model = taught(patches, marked, unmarked)
            yield f"{count} marked a class; unmarked: {kind}", "unseen", score(model, test)


def corrections(seed):
    """A trained model meets other stains. Half of those are marked on, and half are the test."""
    (patches, test), rng = split_patches(SCENARIO, seed), np.random.default_rng(seed)
    base, other = train(patches, SCENARIO, seed), colon_patches("other")
    is_seen = rng.random(len(other.classes)) < 0.5
    seen, unseen = other.where(is_seen), other.where(~is_seen)
    is_wrong = nearest_names(base, seen.features) != seen.classes
    models = {
        "as trained": base,
        "up to 10 mistakes a class marked": taught(seen, *pick(seen, 10, rng, is_wrong), base),
        "10 right patches a class marked": taught(seen, *pick(seen, 10, rng, ~is_wrong), base),
    }
    for name, model in models.items():
        yield name, "other stains", score(model, unseen)
        yield name, "its own stains", score(model, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--correct", action="store_true", help="train models, and correct them")
    options = parser.parse_args()
    measure = corrections if options.correct else new_maps
    with one_thread():
        rows = [row for seed in options.seeds for row in measure(seed)]
    table = pd.DataFrame(rows, columns=["map", "test", "balanced"]).groupby(["map", "test"])
    print(table.agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
