"""Does each prototype lie among its own patches in the UMAP of real tissue?

TPMIL_TEST_DATA=... python -m benchmarks.prototype_places
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.bags import LUNG, SCENARIOS, mix_cohort, split_patches
from benchmarks.demo_model import purity
from tpmil.analysis.umap_layout import lay_out
from tpmil.cohort.members import FeatureReader
from tpmil.model.model import Model
from tpmil.training.loop import TrainingConfig, fit
from tpmil.training.methods import METHODS
from tpmil.training.parallel import one_thread
from tpmil.training.reference import make_reference

SCENARIO, NEIGHBOURS = SCENARIOS["10-80%"], 200


def train(patches, seed):
    with TemporaryDirectory() as folder, one_thread():
        cohort, read = mix_cohort(patches, SCENARIO, seed, Path(folder)), FeatureReader()
        network = fit(
            TrainingConfig(cohort, cohort.members, (), METHODS["tpmil"], (seed,)), read
        ).network
        reference = make_reference(network, cohort.members, read, (seed,))
    return Model(network, cohort.classes, "tpmil", cohort.recipe, reference=reference)


if __name__ == "__main__":
    for seed in range(3):
        training, unseen = split_patches(SCENARIO, seed)
        model = train(training, seed)
        for lacking in "nothing", *LUNG:
            slide = unseen.where(unseen.classes != lacking)
            truth = np.array([model.prototypes.index(name) for name in slide.classes])
            shares = purity(lay_out(torch.from_numpy(slide.features), model), truth, NEIGHBOURS)
            each = ", ".join(f"{n} {s:.1%}" for n, s in zip(model.prototypes, shares, strict=True))
            print(f"Seed {seed}, lacking {lacking}: {each}", flush=True)
