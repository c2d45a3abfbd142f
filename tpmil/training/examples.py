"""The patches that teaching learns from: an even sample of the marked and of the unmarked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tpmil.annotations.annotation import Annotation, class_title, prototype_name
from tpmil.annotations.patches import UNMARKED, patch_classes, without_misplaced
from tpmil.cohort.classes import MOST_CLASSES
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.recipe import Recipe
from tpmil.model.model import Model
from tpmil.phrases import listed
from tpmil.slides.identity import content_key
from tpmil.subsets import even_shares

_MOST_MARKED, _MOST_UNMARKED = 512, 1024  # Of each class, and in all. More would only be slower.

Regions = Sequence[Annotation]


@dataclass(frozen=True)
class Examples:
    """`marked` has the features [N, D] of each class, and `unmarked` those of other patches of the
    same `slides`. `notes` say what could not be used, and `slide_keys` are for `Model.taught_on`.
    """

    marked: dict[str, Tensor]
    unmarked: Tensor
    slides: int
    recipe: Recipe
    notes: tuple[str, ...] = ()
    slide_keys: tuple[str, ...] = ()


def class_names(slides: Iterable[Regions], base: Model | None = None) -> dict[str, str]:
    """The prototype that each spelling of a class stands for."""
    known, names = list(base.classes or base.prototypes) if base else [], {}
    for name in dict.fromkeys(each.name for own in slides for each in own if each.is_mark):
        names[name] = prototype_name(name, known, base.normal_class if base else None)
        known.append(names[name])
    return names


def gather_examples(
    slides: Iterable[tuple[Bag, Regions]], count: int, names: Mapping[str, str], recipe: Recipe
) -> Examples:
    """An even sample of the marked and of the unmarked patches of `count` slides, read in turn."""
    classes, rng = list(dict.fromkeys(names.values())), np.random.default_rng(0)
    if len(classes) > MOST_CLASSES:
        raise TPMILError(f"The regions have {len(classes)} classes. The limit is {MOST_CLASSES}.")
    limits = dict.fromkeys(range(len(classes)), _MOST_MARKED) | {UNMARKED: _MOST_UNMARKED}
    parts: dict[int, list[Tensor]] = {place: [] for place in limits}
    unplaced, astray, used, width = [], [], [], 0
    for bag, regions in slides:
        if bag.grid is None:
            unplaced.append(bag.slide_id)
            continue
        if len(without_misplaced(regions, bag)) < len(regions):
            astray.append(bag.slide_id)
            continue
        width = width or bag.features.shape[1]
        if bag.recipe.conflicts(recipe) or bag.features.shape[1] != width:
            raise TPMILError(
                f"The features of {bag.slide_id} were made in another way than the others. "
                "Extract every slide with the same settings."
            )
        recipe = recipe.filled_from(bag.recipe)
        spelt = [replace(each, name=names.get(each.name, each.name)) for each in regions]
        marks = patch_classes(spelt, bag.grid, classes)
        if (marks >= 0).any():
            used.append(bag.slide_key or (content_key(bag.path) if bag.path else ""))
        for place, limit in limits.items():
            rows = rng.permutation(np.flatnonzero(marks == place))
            # Enough to make up for slides that lack the class, and few enough to keep in memory.
            parts[place].append(bag.features[rows[: min(limit, max(32, 8 * limit // count))]])
    samples = {place: _even(parts[place], limit) for place, limit in limits.items()}
    marked = {name: samples[place] for place, name in enumerate(classes) if len(samples[place])}
    notes = [
        f"{text}: {listed(which)}."
        for text, which in (
            (
                "These slides are not used, because their feature files record no patch positions",
                unplaced,
            ),
            ("The regions of these slides mostly miss the tissue, and are not used", astray),
            (
                "These classes are not learnt, as none of their regions covers half of a patch",
                [class_title(name) for name in classes if name not in marked],
            ),
        )
        if which
    ]
    keys = tuple(filter(None, used))
    return Examples(marked, samples[UNMARKED], len(used), recipe, tuple(notes), keys)


def _even(parts: list[Tensor], limit: int) -> Tensor:
    shares = even_shares(list(map(len, parts)), limit)
    return torch.cat(
        [part[:share] for part, share in zip(parts, shares, strict=True)] or [torch.empty(0)]
    )
