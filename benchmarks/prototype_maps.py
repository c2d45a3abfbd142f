"""Is the nearest prototype the patch's true class, after training on slide labels alone?

    TPMIL_TEST_DATA=... python benchmarks/prototype_maps.py results.csv

Each result is added to the file as it finishes, and a second run skips what is already there.
Features are encoded once and kept in TPMIL's cache folder.
"""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tpmil.cohort.cohort import Cohort, gather_cohort
from tpmil.cohort.members import FeatureReader
from tpmil.cohort.sheets import Sheet
from tpmil.cohort.splits import with_validation
from tpmil.demo.cohort import draw_cohort
from tpmil.demo.masks import NORMAL, SUBTYPES, true_classes
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.files import cache_dir, replacing
from tpmil.model.model import NEGATIVE, Model
from tpmil.slides.slide import open_slide
from tpmil.tables import read_table, write_table
from tpmil.training.loop import TrainingConfig, best_epoch, fit
from tpmil.training.methods import METHODS, Method
from tpmil.training.parallel import one_thread

LUNG = "adenocarcinoma", "squamous"
TEST_SHARE = 0.3


@dataclass(frozen=True)
class Patches:
    """Features [N, D], with each patch's true class and the image or slide that it is from."""

    features: np.ndarray
    classes: np.ndarray
    sources: np.ndarray

    def where(self, chosen: np.ndarray) -> "Patches":
        return Patches(self.features[chosen], self.classes[chosen], self.sources[chosen])


@dataclass(frozen=True)
class Scenario:
    """A cohort of bags. `tumour` and `size` are ranges, from which each bag draws its own."""

    labels: Sequence[str]
    tumour: tuple[float, float] = 0.1, 0.8
    size: tuple[int, int] = 40, 120
    bags: int = 120
    drawn: bool = False


SCENARIOS = {
    "10-80%": Scenario(LUNG),
    "60-98%": Scenario(LUNG, (0.6, 0.98)),
    "2-10%": Scenario(LUNG, (0.02, 0.1)),
    "normal slides": Scenario((*LUNG, NORMAL)),
    "tumour or normal": Scenario(("squamous", NORMAL)),
    "30 slides": Scenario(LUNG, bags=30),
    # Only a cohort this large trains on after the prototypes have settled.
    "500 slides, 60-98%": Scenario(LUNG, (0.6, 0.98), bags=500),
    "500 slides, 2-10%": Scenario(LUNG, (0.02, 0.1), bags=500),
    "three subtypes": Scenario(SUBTYPES, drawn=True),
    "large bags": Scenario(SUBTYPES[:2], size=(2000, 3000), bags=30, drawn=True),
}
WITH_PAPER = "10-80%", "60-98%", "2-10%"


def encode_lung_patches() -> Patches:
    paths = sorted(Path(os.environ["TPMIL_TEST_DATA"], "lung_patches").glob("*/*.jpg"))
    encoder = Encoder()
    features = [encoder(np.array(Image.open(path).convert("RGB"))[None]) for path in paths]
    classes = [path.parent.name if path.parent.name in LUNG else NEGATIVE for path in paths]
    sources = [f"{path.parent.name}/{path.name.split('_')[0]}" for path in paths]
    return Patches(torch.cat(features).numpy(), np.array(classes), np.array(sources))


def encode_drawn_patches() -> Patches:
    encoder, features, classes, sources = Encoder(), [], [], []
    with TemporaryDirectory() as folder:
        for path in draw_cohort(Path(folder), count=21, seed=7, labels=SUBTYPES):
            bag = Extraction(open_slide(path), encoder).run()
            mask = Path(folder, "masks", f"{bag.slide_id}.png")
            features.append(bag.features)
            classes += true_classes(mask, bag.grid.coords, bag.grid.size)
            sources += [bag.slide_id] * len(bag)
    return Patches(torch.cat(features).numpy(), np.array(classes), np.array(sources))


@cache
def load_patches(drawn: bool) -> Patches:
    path = cache_dir() / "benchmarks" / ("drawn_patches.npz" if drawn else "lung_patches.npz")
    if not path.exists():
        patches = encode_drawn_patches() if drawn else encode_lung_patches()
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, **vars(patches))
    return Patches(**np.load(path))


def split_patches(scenario: Scenario, seed: int) -> tuple[Patches, Patches]:
    """Patches to train and to test on. No source image or slide gives patches to both."""
    patches, rng = load_patches(scenario.drawn), np.random.default_rng(seed)
    # A drawn slide holds normal tissue too, and is of the kind of its tumour.
    kinds = pd.Series(patches.classes).mask(patches.classes == NEGATIVE).groupby(patches.sources)
    tested = []
    for _, sources in kinds.first().fillna(NEGATIVE).pipe(lambda kind: kind.groupby(kind)):
        tested += list(rng.permutation(sources.index)[: round(TEST_SHARE * len(sources))])
    used, test = (
        np.isin(patches.classes, [*scenario.labels, NEGATIVE]),
        np.isin(patches.sources, tested),
    )
    return patches.where(used & ~test), patches.where(used & test)


def mix_cohort(patches: Patches, scenario: Scenario, seed: int, folder: Path) -> Cohort:
    rng, rows = np.random.default_rng(seed), []
    for number in range(scenario.bags):
        label = scenario.labels[number % len(scenario.labels)]
        size = rng.integers(*scenario.size, endpoint=True)
        tumour = 0 if label == NORMAL else max(1, round(size * rng.uniform(*scenario.tumour)))
        chosen = [
            rng.choice(np.flatnonzero(patches.classes == name), count)
            for name, count in ((label, tumour), (NEGATIVE, size - tumour))
        ]
        features = torch.from_numpy(patches.features[np.concatenate(chosen)])
        torch.save(features, folder / f"bag{number}.pt")
        rows.append({"slide_id": f"bag{number}", "case_id": f"bag{number}", "label": label})
    normal = NORMAL if NORMAL in scenario.labels else None
    return gather_cohort(folder, Sheet(pd.DataFrame(rows)), normal)


def prototype_score(scenario: Scenario, method: Method, seed: int) -> tuple[float, int]:
    """The nearest prototype's balanced accuracy on unseen sources, and the epoch that was kept."""
    train, test = split_patches(scenario, seed)
    with TemporaryDirectory() as folder:
        cohort = mix_cohort(train, scenario, seed, Path(folder))
        split = with_validation(cohort.rows, cohort.rows[:0], np.random.default_rng(seed))
        config = TrainingConfig(
            cohort, cohort.select(split.train), cohort.select(split.val), method, (seed,)
        )
        result = fit(config, FeatureReader())
    network = result.network
    names = Model(network, cohort.classes, method.name, cohort.recipe, cohort.normal_class)
    nearest = network.distances(network.project(torch.from_numpy(test.features))).argmin(1)
    called = np.array(names.prototypes)[nearest.numpy()]
    return balanced_accuracy_score(test.classes, called), best_epoch(result.history)


def supervised_score(scenario: Scenario, seed: int) -> float:
    """What a logistic regression reaches when it is told every training patch's class."""
    train, test = split_patches(scenario, seed)
    regression = LogisticRegression(class_weight="balanced", max_iter=2000)
    model = make_pipeline(StandardScaler(), regression).fit(train.features, train.classes)
    return balanced_accuracy_score(test.classes, model.predict(test.features))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--methods", nargs="+", default=["regression", "tpmil", "paper"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options = parser.parse_args()
    rows = read_table(options.results).to_dict("records") if options.results.exists() else []
    done = {(row["method"], row["scenario"], row["seed"]) for row in rows}
    for method, name, seed in product(options.methods, options.scenarios, options.seeds):
        if (method, name, seed) in done or (method == "paper" and name not in WITH_PAPER):
            continue
        with one_thread():
            if method == "regression":
                score, epoch = supervised_score(SCENARIOS[name], seed), None
            else:
                score, epoch = prototype_score(SCENARIOS[name], METHODS[method], seed)
        rows.append(
            {"scenario": name, "method": method, "seed": seed, "score": score, "epoch": epoch}
        )
        write_table(pd.DataFrame(rows), options.results)
        print(rows[-1], flush=True)
    print(pd.DataFrame(rows).pivot_table("score", ["scenario", "method"], "seed").round(3))


if __name__ == "__main__":
    main()
