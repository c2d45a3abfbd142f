"""What a sample costs in accuracy: a model trained on samples, and first looks, on colon bags.

    TPMIL_TEST_DATA=... python -m benchmarks.sample_accuracy

The bags are mixed from a pool of patches, so each patch is held and scored only once.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from benchmarks.bags import COLON, Scenario, mix_bags, split_patches
from benchmarks.models import fit_model
from tpmil.analysis import first_look
from tpmil.analysis.familiarity import ood_score
from tpmil.analysis.scoring import analyse_bag, calibrated
from tpmil.cohort.cohort import Cohort
from tpmil.cohort.members import FeatureReader, LabelledSlide
from tpmil.evaluation.calibration import calibration_error, fit_calibration
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.model import NEGATIVE
from tpmil.training.parallel import one_thread

COHORT = Scenario(COLON, size=(20_000, 20_000), bags=100, tissue="colon")
SAMPLE, TESTED, LOOKALIKES = 1000, 400, 20


class PoolReader(FeatureReader):
    """Stands in for 8 GB of feature files."""

    def __init__(self, pool, bags):
        self.pool, self.bags = torch.from_numpy(pool.features), bags

    def __call__(self, member, rows=slice(None), device="cpu"):
        return self.pool[self.bags[member.slide_id][rows]]


def bags_of(pool, seed, kind="mixed", **changes):
    """Labels and shuffled rows, whose first are therefore a random sample.

    Bags that are mixed from all of a class's patches are much alike. Of the kind "own look", each
    bag's tumour comes from one random patch and its nearest neighbours, as a real slide's might.
    """
    rng, pooled = np.random.default_rng(seed), pool.features / pool.features.std(0)
    for label, rows in mix_bags(pool, replace(COHORT, **changes), seed):
        if kind == "own look":
            own, tumour = np.flatnonzero(pool.classes == label), pool.classes[rows] != NEGATIVE
            distances = np.linalg.norm(pooled[own] - pooled[rng.choice(own)], axis=1)
            rows[tumour] = rng.choice(own[distances.argsort()[:LOOKALIKES]], tumour.sum())
        yield label, rng.permutation(rows)


def train(pool, seed, patches):
    """One fold's model of the cohort, from the first `patches` of each bag."""
    bags, members = {}, []
    for number, (label, rows) in enumerate(bags_of(pool, seed)):
        bags[name := f"bag{number}"] = rows[:patches]
        shares = np.bincount(bags[name], minlength=len(pool.features)) / patches
        mean, square = (np.float32(shares) @ pool.features**power for power in (1, 2))
        statistics = patches, mean, square - mean**2, number
        members.append(LabelledSlide(name, name, label, Path(), *statistics, Recipe(), False))
    cohort = Cohort(Path(), tuple(members), COLON, None, Recipe())
    return fit_model(cohort, seed, PoolReader(pool, bags))


def scorer(model, pool):
    """Gives the analysis of some rows of the pool. Familiarity is measured apart."""
    model, features = replace(model, reference=None), torch.from_numpy(pool.features)
    each = analyse_bag(Bag("pool", features), model)

    def score(rows):
        values = {n: getattr(each, n)[rows] for n in ("scores", "patch_logits", "distances")}
        raw = softmax(softmax(values["scores"]) @ values["patch_logits"])
        return replace(each, probabilities=calibrated(raw, model, False)[0], **values)

    rows = np.arange(0, len(features), 7)
    expected = analyse_bag(Bag("check", features[rows]), model).probabilities
    assert np.allclose(score(rows).probabilities, expected, atol=1e-3)
    return score


def answers(model, pool, bags, patches=None):
    score = scorer(model, pool)
    labels, chances = zip(
        *((label, score(rows[:patches]).probabilities) for label, rows in bags), strict=True
    )
    table = pd.DataFrame(chances, columns=[f"p_{name}" for name in COLON])
    return table.assign(
        label=labels, case_id=table.index, right=np.take(COLON, np.argmax(chances, 1)) == labels
    )


def with_calibration(model, pool, seed, patches):
    """As in a run, it is fitted to the held-out answers of as many bags, at the size trained on."""
    bags = bags_of(pool, (seed, 1), "own look")
    return replace(model, calibration=fit_calibration(answers(model, pool, bags, patches), COLON))


def whole_slide_scores(model, seen, unseen, seed):
    """A model's scores on whole bags, and on samples of the same bags."""
    tested = {k: list(bags_of(unseen, (seed, 2), k, bags=TESTED)) for k in ("mixed", "own look")}
    for name, patches in ("whole bags", None), ("samples", SAMPLE):
        mixed, own = (answers(model, unseen, bags, patches) for bags in tested.values())
        errors = (
            calibration_error(own[f"p_{c}"].to_numpy(), own.label.eq(c).to_numpy()) for c in COLON
        )
        # Of the patches that it learnt from, since its cohort's bags shared theirs too.
        features, reference = torch.from_numpy(seen.features), model.reference
        distances = [
            ood_score(features[rows[:patches]], reference.features, reference.spread)
            for _, rows in bags_of(seen, (seed, 3))
        ]
        yield {
            "tested on": name,
            "right, mixed": mixed.right.mean(),
            "right, own look": own.right.mean(),
            "calibration error": max(error["value"] for error in errors),
            "unfamiliar": np.mean(np.array(distances) > reference.limit),
        }


def first_looks(model, pool, seed):
    score = scorer(model, pool)
    for kind in "mixed", "own look":
        for _, rows in bags_of(pool, (seed, 4), kind, tumour=(0.02, 0.8), bags=TESTED):
            answer = first_look.judge_sample(score(rows[: first_look.PATCHES]), model).answer
            equal = float(answer == score(rows).likeliest) if answer else None
            yield {"bags": kind, "shown": bool(answer), "equal": equal}
    for _, rows in bags_of(pool, (seed, 5), labels=["normal"]):
        answer = first_look.judge_sample(score(rows[: first_look.PATCHES]), model).answer
        yield {"bags": "no tumour", "shown": bool(answer)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(2))
    scores = []
    for seed in parser.parse_args().seeds:
        seen, unseen = split_patches(COHORT, seed)
        for patches in SAMPLE, COHORT.size[0]:
            model = with_calibration(train(seen, seed, patches), unseen, seed, patches)
            found = pd.DataFrame(whole_slide_scores(model, seen, unseen, seed))
            scores.append(found.assign(trained_on=patches))
            print(f"\nSeed {seed}", scores[-1].round(4).to_string(), sep="\n", flush=True)
            if patches == SAMPLE:
                looks = pd.DataFrame(first_looks(model, unseen, seed)).groupby("bags")
                print(looks.agg(["sum", "count"]).to_string(), flush=True)
    print(pd.concat(scores).groupby(["trained_on", "tested on"]).mean().round(4).to_string())


if __name__ == "__main__":
    with one_thread():
        main()
