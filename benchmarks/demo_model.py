"""The demo model's maps against the true masks of drawn slides that it has never seen.

python -m benchmarks.demo_model
"""

import secrets
import tempfile
from pathlib import Path

import numpy as np

from tpmil.analysis.scoring import analyse_bag
from tpmil.analysis.umap_layout import lay_out
from tpmil.demo.cohort import SIZE, draw_cohort
from tpmil.demo.masks import SUBTYPES, true_classes
from tpmil.features.encoder import Encoder
from tpmil.features.extraction import Extraction
from tpmil.files import demo_model_path
from tpmil.model.checkpoint import read_checkpoint
from tpmil.slides.slide import open_slide


def purity(embedding, classes, neighbours=100):
    """For each prototype, the share of the points around it in the picture that belong to it.

    `classes` gives the patches'. A reference patch belongs to the prototype nearest to it.
    """
    points = np.concatenate([embedding.patches, embedding.reference])
    owners = np.concatenate([classes, embedding.reference_nearest])
    return [
        float(np.mean(owners[np.hypot(*(points - place).T).argsort()[:neighbours]] == index))
        for index, place in enumerate(embedding.prototypes)
    ]


def measure(folder, count, seed, size=SIZE):
    """For each slide: its analysis, whether each patch is right, and each prototype's purity."""
    model = read_checkpoint(demo_model_path())
    encoder = Encoder(model.recipe)
    for path in list(draw_cohort(folder, count=count, seed=seed, labels=SUBTYPES, size=size)):
        with open_slide(path) as slide:
            bag = Extraction(slide, encoder).run()
        analysis = analyse_bag(bag, model)
        truth = true_classes(folder / "masks" / f"{path.stem}.png", bag.grid.coords, bag.grid.size)
        right = np.array(model.prototypes)[analysis.nearest] == truth
        yield analysis, right, purity(lay_out(bag.features, model), analysis.nearest)


if __name__ == "__main__":
    seed, patches = 10_000 + secrets.randbelow(10**6), []
    with tempfile.TemporaryDirectory() as scratch:
        for analysis, right, purities in measure(Path(scratch), 9, seed):
            patches.extend(right)
            print(
                f"{analysis.slide_id}: {analysis.prediction}, {right.mean():.1%} of patches right, "
                f"least pure prototype {min(purities):.0%}"
            )
    print(f"All {len(patches):,} patches: {np.mean(patches):.1%} right")
