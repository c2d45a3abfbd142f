"""Small cohorts of made-up features, in which every patch's class is known."""

import numpy as np
import pandas as pd
import torch

from tests.regions import full_grid
from tpmil.cohort.cohort import gather_cohort
from tpmil.cohort.sheets import read_sheet
from tpmil.features.bag import Bag
from tpmil.features.files import write_bag

WIDTH = 16
_TISSUES = ["normal", "A", "B", "C"]


def patches(tissue, count, rng):
    """Each tissue is a cloud around a centre of its own."""
    centre = 2 * (np.arange(WIDTH) % len(_TISSUES) == _TISSUES.index(tissue))
    return torch.tensor(centre + 0.5 * rng.normal(size=(count, WIDTH)), dtype=torch.float32)


def bag_of(label, rng):
    return torch.cat([patches(label, 8, rng), patches("normal", 8, rng)])


def write_cohort(folder, labels=("A", "B"), patients=6, seed=0):
    """Write features/ and labels.csv. The first patient of each class has two slides."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "features").mkdir(parents=True)
    for label in labels:
        for number, patient in enumerate([0, *range(patients)]):
            rows.append((f"{label}{number}", f"{label}-patient{patient}", label))
            torch.save(bag_of(label, rng), folder / "features" / f"{label}{number}.pt")
    sheet = pd.DataFrame(rows, columns=["slide_id", "case_id", "label"])
    sheet.to_csv(folder / "labels.csv", index=False)


def write_mapped_slide(path, rows, rng, columns=4, **fields):
    """A feature file with a row of patches of 100 px for each of the tissues in `rows`."""
    features = torch.cat([patches(tissue, columns, rng) for tissue in rows])
    write_bag(Bag(path.stem, features, full_grid(columns, len(rows)), **fields), path)
    return path


def load_cohort(folder, **options):
    return gather_cohort(folder / "features", read_sheet(folder / "labels.csv"), **options)


def write_uncertain_cohort(folder, counts=(70, 30), seed=0):
    """Classes A and B overlap, so that no model can be sure. Every tenth patient has two slides."""
    rng, rows = np.random.default_rng(seed), []
    (folder / "features").mkdir(parents=True)
    for label, other, count in zip("AB", "BA", counts, strict=True):
        for number, patient in enumerate([*range(count), *range(0, count, 10)]):
            share = np.clip(rng.normal(0.7, 0.2), 0, 1)
            tumour = share * patches(label, 8, rng) + (1 - share) * patches(other, 8, rng)
            bag = torch.cat([tumour.float(), patches("normal", 8, rng)])
            torch.save(bag, folder / "features" / f"{label}{number}.pt")
            rows.append((f"{label}{number}", f"{label}-patient{patient}", label))
    sheet = pd.DataFrame(rows, columns=["slide_id", "case_id", "label"])
    sheet.to_csv(folder / "labels.csv", index=False)


def write_site_cohort(folder, sites=20, patients=4):
    """Each site has one class and a look of its own. Nothing else tells the classes apart."""
    rng, rows = np.random.default_rng(0), []
    (folder / "features").mkdir(parents=True)
    for site in range(sites):
        look = torch.tensor(rng.normal(size=4 * WIDTH), dtype=torch.float32)
        for patient in range(patients):
            name = f"s{site}-{patient}"
            rows.append((name, f"p{site}-{patient}", "AB"[site % 2], f"{site:02}"))
            noise = torch.cat([patches("normal", 4, rng) for _ in range(4)], 1)
            torch.save(noise + look, folder / "features" / f"{name}.pt")
    sheet = pd.DataFrame(rows, columns=["slide_id", "case_id", "label", "Hospital"])
    sheet.to_csv(folder / "labels.csv", index=False)
