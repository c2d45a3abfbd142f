from dataclasses import replace
from pathlib import Path

import pytest

from tests.analysis.test_evidence import NEGATIVE, B, row_of
from tpmil.model.checkpoint import read_checkpoint
from tpmil.render import wording


def disagrees(analysis, not_ruled_out):
    notices = wording.notices(replace(analysis, not_ruled_out=not_ruled_out))
    return any("disagree" in notice for notice in notices)


@pytest.mark.parametrize(("listed", "noticed"), [(("A",), True), (("A", "B"), False), ((), True)])
def test_the_map_disagrees_only_when_it_shows_a_class_that_is_not_on_the_list(listed, noticed):
    assert disagrees(row_of(nearest=[B, B]), listed) == noticed
    empty = row_of(nearest=[NEGATIVE])  # Here B is the normal class.
    empty = replace(empty, prototypes=("A", "negative"), distances=empty.distances[:, ::2])
    assert disagrees(empty, listed) == noticed


def test_a_map_without_tumour_shows_no_class_of_a_model_that_assumes_tumour():
    analysis = row_of(nearest=[NEGATIVE])
    assert not disagrees(analysis, ("A",))
    assert "shows no tumour" in wording.notices(analysis)[0]


def test_the_classes_not_ruled_out_make_a_sentence():
    sentences = [wording.not_ruled_out(names) for names in ("", "B", "BCD")]
    assert sentences == ["", "B is not ruled out.", "B, C and D are not ruled out."]


def test_a_models_description_sets_its_accuracy_beside_a_constant_answers():
    model = read_checkpoint(Path(__file__).parents[1] / "formats/checkpoint-2.safetensors")
    about = replace(model.description, synthetic=False)
    facts = wording.provenance(replace(model, classes=("A", "B", "C"), description=about))
    assert facts["On held-out slides"] == "AUC 0.750, balanced accuracy 40.0%"
    assert facts["Sensitivity"] == "A 60%, B 60%, C 0%"
    assert facts["Positive predictive value"] == "A 75%, B 50%, C not measured"
    assert facts["Accuracy"] == "54.0%, where always answering A scores 50.0%"
    assert "C is never ruled out" in facts["Ruling out"]
