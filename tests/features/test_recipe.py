import json
from dataclasses import replace

import pytest

from tpmil.features.recipe import DEFAULT_RECIPE, Recipe

AT_20X = Recipe(mpp=0.5, magnification=20)


def test_a_recipe_without_another_tools_terms_is_written_with_the_keys_of_format_1():
    assert list(json.loads(DEFAULT_RECIPE.to_json())) == [
        *("encoder", "mpp", "patch_size", "input_size", "pooling", "mean", "std", "weights")
    ]
    foreign = replace(AT_20X, extractor="conch")
    assert Recipe.from_json(foreign.to_json()) == foreign


@pytest.mark.parametrize(
    ("other", "agrees"),
    [
        (Recipe(mpp=0.453), True),
        (Recipe(mpp=0.58), True),
        (Recipe(mpp=0.25), False),
        (Recipe(mpp=1.0), False),
        (Recipe(mpp=0.4, magnification=25), False),
    ],
)
def test_a_magnification_agrees_with_every_scale_that_it_can_stand_for(other, agrees):
    assert (not AT_20X.conflicts(other), not other.conflicts(AT_20X)) == (agrees, agrees)
