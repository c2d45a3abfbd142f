import shutil

import numpy as np
import pytest
import torch

from tests.cohorts import WIDTH, load_cohort, write_cohort
from tpmil.cohort.members import FeatureReader, moments
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import write_bag
from tpmil.features.recipe import Recipe
from tpmil.slides.grid import PatchGrid


@pytest.fixture
def features(tmp_path):
    write_cohort(tmp_path)
    return tmp_path / "features"


def record_recipe(path, recipe, synthetic=False):
    grid = PatchGrid(np.zeros((3, 2), int), 256)
    bag = Bag(path.stem, torch.randn(3, WIDTH), grid, recipe, synthetic=synthetic)
    write_bag(bag, path.with_suffix(".h5"))
    path.unlink()


def test_rows_without_features_and_features_without_rows_are_named(features):
    (features / "A3.pt").rename(features / "stray.pt")
    assert load_cohort(features.parent).notes == (
        "Left out 1 labelled slide with no feature file: A3.",
        "Left out 1 feature file that the sheet does not list: stray.",
    )


def test_an_accent_matches_however_the_file_system_spells_it(features):
    sheet = features.parent / "labels.csv"
    sheet.write_text(sheet.read_text().replace("A3,", "\u00e9,"), "utf-8")
    (features / "A3.pt").rename(features / "e\u0301.pt")
    assert load_cohort(features.parent).notes == ()


def test_one_slide_filed_under_two_patients_is_named(features):
    shutil.copy(features / "A2.pt", features / "A3.pt")
    assert "A2 = A3" in load_cohort(features.parent).notes[0]


@pytest.mark.parametrize("bad", [torch.ones(4, WIDTH + 1), torch.full((4, WIDTH), torch.nan)])
def test_a_file_of_another_width_or_with_nan_is_named(features, bad):
    torch.save(bad, features / "B2.pt")
    with pytest.raises(TPMILError, match=r"B2\.pt"):
        load_cohort(features.parent)


def test_options_fill_the_gaps_in_what_the_files_record(features):
    record_recipe(features / "A1.pt", Recipe("resnet18"), synthetic=True)
    cohort = load_cohort(features.parent, recipe=Recipe(mpp=0.5))
    assert cohort.recipe == Recipe("resnet18", mpp=0.5)
    assert cohort.synthetic


def test_features_made_in_two_ways_are_refused(features):
    record_recipe(features / "A1.pt", Recipe(input_size=224))
    with pytest.raises(TPMILError, match=r"options given and A1\.h5 .*256 against 224"):
        load_cohort(features.parent, recipe=Recipe(input_size=256))
    record_recipe(features / "B1.pt", Recipe(input_size=256))
    with pytest.raises(TPMILError, match=r"A1\.h5 and B1\.h5 .*224 against 256"):
        load_cohort(features.parent)


def test_a_class_named_negative_must_be_the_normal_class(features):
    sheet = features.parent / "labels.csv"
    sheet.write_text(sheet.read_text().replace(",B\n", ",Negative\n"))
    with pytest.raises(TPMILError, match="pass --normal-class Negative"):
        load_cohort(features.parent)
    assert load_cohort(features.parent, normal_class="negative").normal_class == "Negative"


def test_a_normal_class_that_the_sheet_lacks_is_refused(features):
    with pytest.raises(TPMILError, match="none of the classes A, B"):
        load_cohort(features.parent, normal_class="healthy")


def test_moments_are_those_of_all_patches_together(features):
    torch.save(torch.randn(50, WIDTH) + 3, features / "A1.pt")
    members = load_cohort(features.parent).members
    patches = torch.cat([FeatureReader()(member) for member in members])
    torch.testing.assert_close(moments(members), (patches.mean(0), patches.std(0, correction=0)))


def test_the_cache_keeps_no_more_than_it_has_room_for(features):
    members = load_cohort(features.parent).members
    read = FeatureReader(capacity=3 * members[0].patches * WIDTH * 4)
    assert sum(read(m).is_set_to(read(m)) for m in members) == 3
