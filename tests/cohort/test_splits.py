import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tpmil.cohort.sheets import read_sheet
from tpmil.cohort.split_files import read_splits
from tpmil.cohort.splits import Split, make_splits
from tpmil.errors import TPMILError


def rows_of(patients):
    """Each patient is a string with one letter, the label, per slide."""
    cells = [(f"p{case}", label) for case, labels in enumerate(patients) for label in labels]
    rows = pd.DataFrame(cells, columns=["case_id", "label"])
    return rows.assign(slide_id=[f"s{number}" for number in rows.index])


def patients_in(rows, slides):
    return set(rows.case_id[rows.slide_id.isin(slides)])


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("ABC", min_size=1, max_size=3), max_size=30), st.integers(2, 5))
def test_no_patient_is_in_two_parts_and_each_slide_is_tested_once(more, folds):
    rows = rows_of([*"ABC" * 5, *more])
    splits = make_splits(rows, folds, seed=0)
    assert sorted(slide for split in splits for slide in split.test) == sorted(rows.slide_id)
    for split in splits:
        parts = [patients_in(rows, part) for part in (split.train, split.val, split.test)]
        assert sum(map(len, parts)) == len(set().union(*parts)) == rows.case_id.nunique()


def test_folds_are_stratified_and_the_rest_is_split_80_to_20():
    rows = rows_of("A" * 100 + "B" * 25)
    for split in make_splits(rows, 5, seed=3):
        labels = (rows.label[rows.slide_id.isin(part)] for part in vars(split).values())
        assert [part.value_counts().tolist() for part in labels] == [[64, 16], [16, 4], [20, 5]]


def test_the_seed_decides_the_folds():
    rows = rows_of("AB" * 10)
    assert make_splits(rows, 5, 1) == make_splits(rows, 5, 1) != make_splits(rows, 5, 2)


def test_a_seed_gives_the_folds_that_it_always_gave():
    first, _ = make_splits(rows_of("AB" * 4), 2, seed=0)
    assert first == Split(train=("s0", "s5"), val=("s1", "s6"), test=("s2", "s3", "s4", "s7"))


def test_a_class_with_fewer_patients_than_folds_is_named():
    with pytest.raises(TPMILError, match="“B” has 2 patients"):
        make_splits(rows_of([*"AAAAA", "BBB", "BBB"]), 5, 0)


ROWS = rows_of("AB" * 4)
FIXED = Split(("s0", "s1", "s2", "s3"), ("s4", "s5"), ("s6", "s7"))
CLAM = ",train,val,test\n0,s0,s4,s6\n1,s1,s5,s7.svs\n2,s2,,\n3,s3,,\n"
ROLES = ["train"] * 4 + ["val"] * 2 + ["test"] * 2


@pytest.fixture
def read(tmp_path):
    def read(text, rows=ROWS):
        (tmp_path / "splits_0.csv").write_text(text)
        return read_splits(tmp_path / "splits_0.csv", rows, seed=0)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLAM,
        CLAM.replace(",s", ",p"),
        "slide_id,split\n" + "".join(f"s{n},{role.title()}\n" for n, role in enumerate(ROLES)),
        ",train,val,test\n"
        + "".join(f"s{n},{r == 'train'},{r == 'val'},{r == 'test'}\n" for n, r in enumerate(ROLES)),
    ],
    ids=["slides", "patients", "a row per slide", "true and false"],
)
def test_a_split_file_is_followed_in_each_layout(read, text):
    assert read(text) == ([FIXED], [])


def test_validation_comes_from_the_training_set_when_the_file_has_none(read):
    (split,), _ = read("train,test\ns0,s6\ns1,s7\ns2\ns3\ns4\ns5\n")
    assert (len(split.train), len(split.val), split.test) == (4, 2, FIXED.test)


def test_a_folder_gives_one_fold_per_numbered_file_in_order(tmp_path):
    (tmp_path / "splits_2.csv").write_text(CLAM)
    (tmp_path / "splits_10.csv").write_text(CLAM.replace("val,test", "test,val"))
    (tmp_path / "splits_2_descriptor.csv").write_text(",train,val,test\nA,2,1,1\n")
    splits, _ = read_splits(tmp_path, ROWS, seed=0)
    assert [split.test for split in splits] == [FIXED.test, FIXED.val]


def test_a_patient_on_both_sides_is_named_and_not_trained_on(read):
    (split,), notes = read(CLAM, ROWS.replace({"case_id": {"p0": "p6"}}))
    assert (split.train, split.test) == (("s1", "s2", "s3"), FIXED.test)
    assert "1 patient on both sides of the split: p6" in notes[0]


def test_slides_that_only_one_side_knows_are_named(read):
    _, notes = read(CLAM.replace("s3", "stranger"))
    assert "stranger" in notes[0] and "s3" in notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLAM.replace("s7.svs", ""), "no slide of B to test on"),
        ("slide_id,split\ns0,holdout\n", "Row 2 .* says “holdout”"),
        ("train,test\nx,y\n", "names no others"),
        ("slide_id,label\ns0,A\n", "the columns train and test"),
    ],
)
def test_an_unusable_split_is_refused_with_its_cause(read, text, message):
    with pytest.raises(TPMILError, match=message):
        read(text)


def test_the_leak_in_a_published_split_is_found(real_data):
    rows = read_sheet(real_data / "tcga_lung" / "labels.csv").rows
    (split,), notes = read_splits(real_data / "sheets" / "hipt_lung_splits_0.csv", rows, 0)
    assert any("on both sides" in note for note in notes)
    assert not patients_in(rows, split.train + split.val) & patients_in(rows, split.test)
