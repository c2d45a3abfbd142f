import pytest

from tpmil.model.run import load_model
from tpmil.tables import read_table


def test_an_imported_model_predicts_as_clam_and_says_what_it_lacks(tpmil, real_data, tmp_path):
    clam, model = real_data / "clam_cptac", tmp_path / "clam.safetensors"
    command = "import-clam", clam / "s_0_checkpoint.pt", "--classes", "LUAD, LSCC", "--out", model
    assert tpmil(*command, "--input-size", 256).status == 0
    assert "already exists" in tpmil(*command).complaints[0]
    assert load_model(model).model.recipe.input_size == 256

    options = "--model", model, "--out", tmp_path, "--export", "png"
    assert tpmil("predict", clam / "features", *options).status == 0
    table = read_table(tmp_path / "predictions.csv")
    assert table.p_LUAD.tolist() == pytest.approx([1 - 0.7116, 0.9962], abs=5e-5)
    assert table.message.str.contains("No prototypes.png: .*without prototypes").all()
    assert (tmp_path / "C3L-03262-22/attention.png").exists()
