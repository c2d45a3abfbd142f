"""Training with annotations: marks teach the map, and Ignore regions take patches out."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import tpmil as api
from tests.cohorts import bag_of, write_mapped_slide
from tests.regions import region, write_geojson
from tpmil.annotations.annotation import IGNORE
from tpmil.cohort.members import FeatureReader, read_member
from tpmil.errors import TPMILError
from tpmil.features.files import read_bag
from tpmil.store.annotations import add_annotations
from tpmil.training.marks import MarkedPatches

# Every slide has a row of its own tumour, a row of normal tissue, and a row of tissue C.
TUMOUR, NORMAL, LAST = ((0, top, 400, top + 100) for top in (0, 100, 200))
SLIDES = [f"{label}{number}" for label in "AB" for number in range(4)]
QUICK = {"folds": 2, "epochs": 1, "workers": 1, "progress": lambda _: None}


@pytest.fixture
def cohort(tmp_path):
    rng = np.random.default_rng(0)
    for name in SLIDES:
        write_mapped_slide(tmp_path / "features" / f"{name}.h5", [name[0], "normal", "C"], rng)
    rows = pd.DataFrame({"slide_id": SLIDES, "label": [name[0] for name in SLIDES]})
    rows.assign(case_id="p" + rows.slide_id).to_csv(tmp_path / "labels.csv", index=False)
    return tmp_path


def train(cohort, out, **options):
    return api.train(cohort / "features", cohort / "labels.csv", cohort / out, **QUICK | options)


def same_weights(first, second):
    pairs = zip(*(each.network.state_dict().values() for each in (first, second)), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def notes(run):
    return " ".join(json.loads((run.path / "run.json").read_bytes())["notes"])


@pytest.mark.usefixtures("short_epochs")
def test_outlines_count_the_runs_patients_without_a_sheet(cohort):
    sheet = pd.read_csv(cohort / "labels.csv").replace({"case_id": {"pA1": "pA0"}})
    pd.concat([sheet, sheet[3:4].assign(slide_id="A4", case_id="pA4")]).to_csv(
        cohort / "labels.csv", index=False
    )
    write_mapped_slide(
        cohort / "features" / "A4.h5", ["A", "normal", "C"], np.random.default_rng(1)
    )
    for name in "A0", "A1":
        write_geojson(cohort / "marks" / f"{name}.geojson", ("A", *TUMOUR))
    run = train(cohort, "run")
    api.predict(cohort / "features", cohort / "out", model=run, annotations=cohort / "marks")
    scores = json.loads((cohort / "out" / "metrics.json").read_bytes())["by_patch"]
    assert (scores["slides"], scores["patients"]) == (2, 1)


@pytest.mark.usefixtures("short_epochs")
def test_a_held_out_patients_marks_never_reach_the_fold_that_tests_them(cohort):
    roles = train(cohort, "baseline", method="mean").roles.set_index(["fold", "slide_id"]).role
    learnt, validating = (roles[0].eq(role).idxmax() for role in ("train", "val"))
    tested = next(name for name in SLIDES if (roles[0, name], roles[1, name]) == ("test", "train"))
    # Fold 0 has marks of its own in both runs. Without any, it would not look for more.
    write_geojson(cohort / "marks" / f"{learnt}.geojson", ("Other tissue", *NORMAL))
    before = train(cohort, "before", annotations=cohort / "marks")
    for name in tested, validating:
        write_geojson(cohort / "marks" / f"{name}.geojson", ("A", *LAST))
    after = train(cohort, "after", annotations=cohort / "marks")
    assert same_weights(after.folds[0], before.folds[0])
    assert not same_weights(after.folds[1], before.folds[1])
    assert not same_weights(after.model, before.model)
    assert [run.model.description.marked_patches for run in (before, after)] == [4, 12]
    assert [run.metrics["by_patch"]["slides"] for run in (before, after)] == [1, 3]


def test_marks_decide_what_labels_cannot_and_held_out_maps_are_scored(cohort):
    for name in SLIDES:  # C is under both labels, so by those alone it would be other tissue.
        marks = (name[0].lower(), *TUMOUR), ("Other tissue", *NORMAL), ("Odd", *LAST)
        write_geojson(cohort / "marks" / f"{name}.geojson", *marks)
    run = train(cohort, "run", annotations=cohort / "marks", region_classes="B=Odd", epochs=3)
    table = api.analyse(features=cohort / "features" / "A0.h5", model=run).table()
    assert table.prototype.tolist() == ["A"] * 4 + ["negative"] * 4 + ["B"] * 4
    scores = run.metrics["by_patch"]
    assert (scores["patches"], scores["unmarked"]) == ({"A": 16, "B": 48, "negative": 32}, "skip")
    assert scores["balanced_accuracy"]["value"] > 0.95
    assert "96 patches marked on 8 slides: A 16, B 48, Other tissue 32" in notes(run)
    assert "96 patches in regions drawn on 8 slides" in (run.path / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.usefixtures("short_epochs")
def test_like_repeats_the_regions_as_they_were_and_other_regions_are_another_run(cohort, tpmil):
    file = write_geojson(cohort / "marks" / "A0.geojson", ("Odd", *TUMOUR), (IGNORE, *LAST))
    options = {"annotations": cohort / "marks", "region_classes": "A=Odd"}
    first = train(cohort, "first", **options)
    assert str(file) in json.loads((first.path / "run.json").read_bytes())["provenance"]["sha256"]
    write_geojson(file, ("Odd", *NORMAL))
    add_annotations(cohort / "features" / "B0.h5", [region(IGNORE, *LAST)])
    with pytest.raises(TPMILError, match="another run, which differs in: regions"):
        train(cohort, "first", **options)
    again = api.train(like=first, out=cohort / "again", **QUICK)
    assert same_weights(again.model, first.model) and again.metrics == first.metrics
    like = "train", "--like", first.path, "--workers", 1, "--out", cohort / "without"
    shutil.rmtree(first.path / "annotations")
    assert "its folder annotations is gone" in tpmil(*like).complaints[0]
    assert tpmil(*like, "--annotations", "").status == 0
    assert not api.load_model(cohort / "without").model.description.marked_patches


@pytest.mark.usefixtures("short_epochs")
def test_ignored_patches_are_in_no_part_of_a_run(cohort):
    for name in SLIDES:  # Drawn in the app, so no option names them.
        add_annotations(cohort / "features" / f"{name}.h5", [region(IGNORE, *LAST)])
    run = train(cohort, "run")
    assert "Ignore regions leave out 32 patches of 8 slides." in notes(run)
    shown = api.analyse(features=cohort / "features" / "A0.h5", model=run).probabilities
    assert run.predictions.set_index("slide_id").p_A["A0"] == pytest.approx(shown["A"], abs=1e-6)
    for path in (cohort / "features").iterdir():
        torch.save(read_bag(path).features[:8].clone(), path.with_suffix(".pt"))
        path.unlink()
    cut = train(cohort, "cut")
    assert same_weights(run.model, cut.model)
    assert torch.equal(run.model.reference.features, cut.model.reference.features)
    pd.testing.assert_frame_equal(run.predictions, cut.predictions)


def test_a_large_slides_marks_follow_its_patches_into_the_shuffled_copy(tmp_path):
    rng, rows = np.random.default_rng(0), ["C", "A", "normal", "B"]
    path = write_mapped_slide(tmp_path / "a.h5", rows, rng, columns=500)
    regions = region(IGNORE, 0, 0, 50_000, 100), region("A", 0, 0, 700, 200)
    member = read_member("a", "p", "A", path, tmp_path / "copy", regions, ("A", "negative"))
    assert member.shuffled and (member.patches, member.ignored) == (1500, 500)
    drawn, prototypes = MarkedPatches([member], FeatureReader(), rng, "cpu").draw(rng)
    gaps = torch.cdist(drawn, read_bag(path).features[500:507]).amin(1)
    assert gaps.max() < 0.02 and not prototypes.any()


@pytest.mark.usefixtures("short_epochs")
def test_regions_that_cannot_be_used_are_named_and_change_no_weight(cohort):
    features, rng = cohort / "features", np.random.default_rng(1)
    (features / "A0.h5").unlink()
    torch.save(bag_of("A", rng), features / "A0.pt")
    write_mapped_slide(features / "A2.h5", ["A"], rng, sampled_from=100)
    for name in "A1", "A2":  # A sample's patches are few, so a region may well miss them all.
        write_geojson(cohort / "marks" / f"{name}.geojson", ("A", 9000, 9000, 9400, 9400))
    write_geojson(cohort / "marks" / "A0.geojson", ("A", *TUMOUR))
    write_geojson(cohort / "marks" / "B0.geojson", ("Stroma", *TUMOUR))
    run = train(cohort, "run", annotations=cohort / "marks")
    for words in "where the patches lie: A0.", "another slide: A1.", "“Stroma” (1)", "any patch.":
        assert words in notes(run)
    assert same_weights(run.model, train(cohort, "plain").model)


@pytest.mark.parametrize("method", ["paper", "abmil"])
def test_the_published_methods_stay_as_published(cohort, method):
    write_geojson(cohort / "marks" / "A0.geojson", ("A", *TUMOUR))
    run = train(cohort, "run", annotations=cohort / "marks", method=method)
    assert same_weights(run.model, train(cohort, "plain", method=method).model)
    assert ("by_patch" in run.metrics) == (method == "paper")
    assert "does not learn from marked patches" in notes(run)


@pytest.mark.usefixtures("short_epochs")
def test_a_merged_label_names_its_class_and_normal_slides_count_as_outlined(cohort):
    write_geojson(cohort / "marks" / "A0.geojson", ("A", *TUMOUR))
    options = {"classes": "Lesion=A,Benign=B", "normal_class": "Benign"}
    scores = train(cohort, "run", annotations=cohort / "marks", **options).metrics["by_patch"]
    assert (scores["patches"], scores["slides"]) == ({"Lesion": 4, "negative": 8 + 4 * 12}, 5)


def test_a_slide_that_is_ignored_whole_is_refused(cohort):
    write_geojson(cohort / "marks" / "B1.geojson", (IGNORE, 0, 0, 400, 300))
    with pytest.raises(TPMILError, match="Ignore regions cover all of B1"):
        train(cohort, "run", annotations=cohort / "marks")
