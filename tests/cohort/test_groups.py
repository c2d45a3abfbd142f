import numpy as np
import pandas as pd
import pytest

from tpmil.cohort.groups import check_groups, make_group_splits, with_groups
from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.split_files import read_splits
from tpmil.errors import TPMILError


def rows_of(*groups):
    """Each group is a string with one letter, the label, per patient."""
    cells = [(f"g{number}", label) for number, labels in enumerate(groups) for label in labels]
    rows = pd.DataFrame(cells, columns=["group", "label"])
    return rows.assign(
        slide_id=[f"s{n}" for n in rows.index], case_id=[f"p{n}" for n in rows.index]
    )


def parts_of(rows, split):
    return [rows[rows.slide_id.isin(part)] for part in (split.train, split.val, split.test)]


def assert_held_out(rows, splits):
    assert sorted(slide for split in splits for slide in split.test) == sorted(rows.slide_id)
    for split in splits:
        parts = parts_of(rows, split)
        for name in "group", "case_id":
            assert sum(part[name].nunique() for part in parts) == rows[name].nunique()
        assert all(set(part.label) == set(rows.label) for part in parts)


@pytest.mark.parametrize("seed", range(3))
def test_uneven_hospitals_are_each_in_one_part_and_every_part_has_every_class(seed):
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet([2, 1, 0.5], 14)
    rows = rows_of(*(rng.choice(list("ABC"), rng.integers(3, 90), p=mix) for mix in mixes))
    splits, notes = make_group_splits(rows, None, seed, "site")
    assert (len(splits), notes, check_groups(splits, rows, "site")) == (5, [], [])
    assert_held_out(rows, splits)


def test_the_real_cohorts_folds_are_even_and_follow_the_seed(real_data):
    sheet = read_sheet(real_data / "tcga_lung" / "labels.csv", group_by="site")
    rows = with_groups(sheet.rows, sheet.groups, "site")
    splits, _ = make_group_splits(rows, None, 0, "site")
    assert_held_out(rows, splits)
    for split in splits:
        shares = [part.case_id.nunique() / rows.case_id.nunique() for part in parts_of(rows, split)]
        assert shares == pytest.approx([0.64, 0.16, 0.2], abs=0.05)
    assert splits != make_group_splits(rows, None, 1, "site")[0]


def test_a_patient_with_slides_at_two_hospitals_ties_them_together():
    rows = rows_of(*["AB"] * 8)
    rows.loc[2, "case_id"] = "p0"
    splits, notes = make_group_splits(rows, 3, 0, "site")
    assert_held_out(rows, splits)
    assert "share a fold: p0" in notes[0]


def test_few_hospitals_give_fewer_folds_unless_more_were_asked_for():
    rows = rows_of(*["AAAA", "BBBB"] * 3, "AA")
    splits, notes = make_group_splits(rows, None, 0, "site")
    assert_held_out(rows, splits)
    assert notes == ["There are 3 folds, because “B” has only 3 values of “site”."]
    with pytest.raises(TPMILError, match="Use --folds 3 or fewer"):
        make_group_splits(rows, 5, 0, "site")


def test_two_hospitals_test_each_other_and_say_how_they_validate():
    rows = rows_of("AB" * 5, "AB" * 5)
    splits, _ = make_group_splits(rows, None, 0, "site")
    assert [[len(part) for part in parts_of(rows, split)] for split in splits] == [[8, 2, 10]] * 2
    assert "In fold 0, 1, the validation patients" in check_groups(splits, rows, "site")[0]


def test_a_class_from_one_hospital_and_a_slide_from_none_are_refused():
    rows = rows_of("AAAB", "AAAA")
    with pytest.raises(TPMILError, match="Every slide of “B” has the same “site”"):
        make_group_splits(rows, None, 0, "site")
    with pytest.raises(TPMILError, match="gives none for 7 slides: s1"):
        with_groups(rows, {"s0": "North"}, "site")


def test_a_split_file_gets_whole_groups_to_validate_on_and_may_not_leak_one(tmp_path):
    rows, path = rows_of(*["AB" * 2] * 4), tmp_path / "split.csv"
    rows.assign(split=np.where(rows.group == "g0", "test", "train")).to_csv(path)
    (split,), _ = read_splits(path, rows, 0)
    assert [part.group.nunique() for part in parts_of(rows, split)] == [2, 1, 1]
    rows.assign(split=np.where(rows.index < 6, "test", "train")).to_csv(path)
    with pytest.raises(TPMILError, match="is g1 both in its test set and outside it"):
        check_groups(read_splits(path, rows, 0)[0], rows, "site")
