"""Teaching from regions, and using what was taught."""

import numpy as np
import pandas as pd
import pytest

import tpmil as api
from tests.cohorts import write_mapped_slide
from tests.drawing import PINK, PURPLE
from tests.models import write_colour_model, write_features, write_plain_slide
from tests.regions import region, write_geojson
from tests.tasks import analysed, task_for
from tpmil.annotations.annotation import IGNORE
from tpmil.errors import TPMILError
from tpmil.pipeline.teach import score_if_stored, teach
from tpmil.pipeline.views.map_changes import ChangesJob
from tpmil.progress import ignore_progress
from tpmil.render.map_words import map_words

NO_VERDICT = map_words("taught").no_verdict


def test_regions_without_labels_make_a_checkpoint_for_predict_and_python(tmp_path, tpmil):
    rng, features, out = np.random.default_rng(0), tmp_path / "features", tmp_path / "out"
    for name in "ab":
        write_mapped_slide(features / f"{name}.h5", ["A", "normal", "normal", "normal"], rng, 8)
    marks = ("=Tumour", 0, 0, 800, 100), ("Other tissue", 0, 100, 800, 300), ("Dot", 0, 0, 9, 9)
    write_geojson(tmp_path / "marks" / "a.geojson", *marks, (IGNORE, 0, 200, 800, 300))
    write_geojson(
        tmp_path / "marks" / "b.geojson", ("Dot", 0, 0, 800, 100), ("Dot", 0, 5000, 800, 6000)
    )
    command = "train", "--features", features, "--annotations", tmp_path / "marks"
    said = tpmil(*command, "--out", tmp_path / "taught").said
    assert "=Tumour: 8 patches\nOther tissue: 8 patches" in said and "of a patch: Dot." in said
    assert "mostly miss the tissue, and are not used: b." in said
    assert "already in use" in tpmil(*command, "--out", tmp_path / "taught").complaints[0]
    assert "no use for --folds" in tpmil(*command, "--out", out, "--folds", 3).complaints[0]

    predict = "predict", features / "b.h5", "--model", tmp_path / "taught", "--out", out
    printed = tpmil(*predict, "--export", "report,png,geojson")
    assert printed.status == 0 and NO_VERDICT in printed.said
    row = pd.read_csv(out / "predictions.csv").iloc[0]
    assert (row.status, row["share_=Tumour"], row.share_negative) == ("ok", 0.25, 0.75)
    assert pd.isna(row.prediction) and NO_VERDICT in (out / "b/report.html").read_text("utf-8")
    assert "attention" not in pd.read_csv(out / "b/patches.csv")
    (tmp_path / "labels.csv").write_text("slide_id,label\nb,A\n")
    assert (
        "gives no prediction" in tpmil(*predict, "--labels", tmp_path / "labels.csv").complaints[0]
    )

    result = api.analyse(features=features / "b.h5", model=api.load_model(tmp_path / "taught"))
    assert (result.prediction, len(result.probabilities)) == (None, 0)
    assert result.table().prototype.tolist() == ["=Tumour"] * 8 + ["negative"] * 24
    assert result.overlay().width > 100


def test_scoring_the_slides_that_taught_a_model_is_not_passed_off_as_a_test(tmp_path, tpmil):
    rng, features, marks = np.random.default_rng(0), tmp_path / "features", tmp_path / "marks"
    regions = ("Tumour", 0, 0, 800, 100), ("Other tissue", 0, 100, 800, 300)
    for name in "secret", "new":
        write_mapped_slide(features / f"{name}.h5", ["A", "normal", "normal", "normal"], rng, 8)
    write_geojson(marks / "secret.geojson", *regions)
    model = api.train(features, annotations=marks, out=tmp_path / "taught").path
    assert b"secret" not in model.read_bytes()
    write_geojson(marks / "new.geojson", *regions)
    options = "--model", model, "--annotations", marks, "--out", tmp_path / "out"
    assert "not an external validation: 1 of the" in tpmil("predict", features, *options).said
    assert "not an external" in (tmp_path / "out/report.html").read_text("utf-8")
    said = tpmil("predict", features / "new.h5", *options).said
    assert "against the outlines" in said and "not an external" not in said


def test_teaching_and_looking_at_its_effect_encode_nothing(tmp_path, encoded):
    base, new = write_colour_model(tmp_path / "base.safetensors"), tmp_path / "new.safetensors"
    marked, like, unlike, unopened = (
        write_plain_slide(tmp_path / f"{number}.tiff", colour, (256, 256 + 32 * number))
        for number, colour in enumerate([PINK, PINK, PURPLE, PINK])
    )
    for slide in marked, like, unlike:
        analysed(slide, base)
    encoded.clear()
    model, before = api.load_model(base).model, base.read_bytes()
    regions = [region("normal", 0, 0, 256, 256)]
    slides = {task_for(each, base): regions for each in (marked, unopened)}
    slides[task_for(unlike, base)] = [region("Tumour", 0, 0, 5, 5)]  # It marks no patch.
    note, _ = teach(slides, model, new)
    assert note.startswith("The regions of 3 are not used. It needs to be analysed first.")
    for slide in marked, unopened:
        score_if_stored(task_for(slide, new))
    assert task_for(marked, new).outcome().shares == {"Tumour": 0, "negative": 1}
    assert not task_for(unopened, new).outcome()

    others = task_for(unlike, base), task_for(like, base)
    job = ChangesJob(others, api.load_model(new).model, model)
    job.run(ignore_progress)
    changes = job.result()
    assert list(changes.by_slide().items()) == [(1, pytest.approx(1, abs=0.05)), (0, 0)]
    assert changes.moves() == {(0, 1): pytest.approx(72 / 152, abs=0.03)}
    assert {slide for slide, _ in changes.clearest(changes.changed, 3)} == {1}
    assert not encoded and base.read_bytes() == before


def test_features_without_places_teach_nothing_and_say_why(tmp_path):
    regions = [region("A", 0, 0, 100, 100), region("B", 100, 0, 200, 100)]
    with pytest.raises(TPMILError, match="record no patch positions: a"):
        teach({task_for(write_features(tmp_path / "a.pt")): regions}, None, tmp_path / "new")
    assert not (tmp_path / "new").exists()
