"""The patches that a recipe cuts from a slide."""

from tpmil.features.recipe import Recipe
from tpmil.slides.grid import Patches, find_patches, patch_side
from tpmil.slides.slide import Slide


def patches_of(slide: Slide, recipe: Recipe) -> Patches:
    assert recipe.mpp and recipe.patch_size
    keep_ink = slide.corrections.keep_ink
    return find_patches(slide, recipe.mpp, recipe.patch_size, keep_ink, recipe.magnification)


def side_of(slide: Slide, recipe: Recipe) -> int:
    """A patch's side in level-0 pixels."""
    assert recipe.mpp and recipe.patch_size
    return patch_side(slide, recipe.mpp, recipe.patch_size, recipe.magnification)


def most_patches(slide: Slide, recipe: Recipe) -> float:
    """How many the slide would have if it were all tissue. This reads no pixels."""
    return slide.bounds.width * slide.bounds.height / side_of(slide, recipe) ** 2
