"""Does each prototype lie among its own patches in the UMAP of real tissue?

TPMIL_TEST_DATA=... python -m benchmarks.prototype_places
"""

import numpy as np
import torch

from benchmarks.bags import LUNG, SCENARIOS, split_patches
from benchmarks.demo_model import purity
from benchmarks.models import train
from tpmil.analysis.umap_layout import lay_out
from tpmil.training.parallel import one_thread

SCENARIO, NEIGHBOURS = SCENARIOS["10-80%"], 200


if __name__ == "__main__":
    for seed in range(3):
        training, unseen = split_patches(SCENARIO, seed)
        with one_thread():
            model = train(training, SCENARIO, seed, kind="whole")
        for lacking in "nothing", *LUNG:
            slide = unseen.where(unseen.classes != lacking)
            truth = np.array([model.prototypes.index(name) for name in slide.classes])
            shares = purity(lay_out(torch.from_numpy(slide.features), model), truth, NEIGHBOURS)
            each = ", ".join(f"{n} {s:.1%}" for n, s in zip(model.prototypes, shares, strict=True))
            print(f"Seed {seed}, lacking {lacking}: {each}", flush=True)
