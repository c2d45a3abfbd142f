from tests.drawing import PINK, draw, write_slide
from tpmil.features.files import read_bag

SMALL = draw((512, 512), blobs=[(0.5, 0.5, 0.45, PINK)])


def test_extract_writes_what_it_can_and_names_what_it_cannot(tpmil, tmp_path):
    slides, out = tmp_path / "slides", tmp_path / "out"
    write_slide(slides / "é a.1.TIFF", SMALL)
    write_slide(slides / "blank.tiff", draw((512, 512), blobs=()))
    (slides / "broken.svs").write_text("not a slide")
    outcome = tpmil("extract", slides, "--out", out, "--patch-size", 128, "--input-size", 64)
    assert outcome.status == 1 and "blank: no tissue" in outcome.said
    assert len(outcome.complaints) == 1 and "broken.svs" in outcome.complaints[0]
    (bag,) = map(read_bag, out.iterdir())
    assert (bag.slide_id, bag.grid.size, bag.recipe.input_size) == ("é a.1", 128, 64)
    assert bag.features.shape[1] == 1024 and bag.recipe.weights


def test_features_made_another_way_are_not_overwritten(tpmil, tmp_path):
    command = "extract", write_slide(tmp_path / "a.tiff", SMALL), "--out", tmp_path / "out"
    assert tpmil(*command, "--input-size", 64).status == 0
    outcome = tpmil(*command)
    assert outcome.status == 1 and "would be lost" in outcome.complaints[0]
    assert read_bag(tmp_path / "out/a.h5").recipe.input_size == 64


def test_a_folder_without_slides_is_named(tpmil, tmp_path):
    outcome = tpmil("extract", tmp_path, "--out", tmp_path / "out")
    assert (outcome.status, outcome.complaints) == (1, [f"There are no slides in {tmp_path}."])
