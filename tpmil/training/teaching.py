"""A map from marked patches alone, in about a second: a new one, or a trained model's, corrected.

Neither gives a verdict. A trained model's verdict, calibration and scores were those of its own
map, so a correction leaves them behind.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from tpmil.errors import TPMILError
from tpmil.model.model import NEGATIVE, TAUGHT, Description, Model, Reference
from tpmil.model.network import MapNetwork, Network, floored
from tpmil.names import natural_order
from tpmil.subsets import every_nth
from tpmil.training.examples import Examples

_SHRINKAGE = 0.4  # Added to each standardised feature's variance within a class.
_DIRECTIONS = 64
_REFERENCE = 100  # Patches of each class.
# The rest are the correction's. docs/reference/method.md explains them.
_MARGIN = 4.0
_ANCHOR_WEIGHT = 0.3
_PENALTY = 0.5
_STEPS = 40


def taught_model(examples: Examples, base: Model | None = None) -> Model:
    """Given a `base` that has prototypes, its map stays except where the marks contradict it."""
    known = base.prototypes if base else ()
    # The base's order is kept, and with it each class's colour.
    names = list(dict.fromkeys([*known, *sorted(examples.marked, key=natural_order)]))
    names.sort(key=lambda name: name == NEGATIVE)
    if len(names) < 2 or not examples.marked:
        wanted = "a region that covers" if base else "regions of two classes that each cover"
        raise TPMILError(" ".join([f"Teaching needs {wanted} half of a patch.", *examples.notes]))
    features = torch.cat(list(examples.marked.values()))
    labels = torch.cat([torch.full([len(f)], names.index(n)) for n, f in examples.marked.items()])
    kept = [each[every_nth(len(each), _REFERENCE)] for each in examples.marked.values()]
    if base:
        kept += [base.reference.features] if base.reference else []
        network = _corrected(base, names, features, labels, examples.unmarked)
        text = f"The map of {base.name}, corrected by drawing."
    else:
        network = _discriminant(features, labels, examples.unmarked)
        text = "A map of tissue, taught by drawing."
    # A few slides cannot say what an unfamiliar one is. These hold the classes' places in a UMAP.
    reference = Reference(torch.cat(kept), network.std)
    about = Description(text, marked_patches=len(features), marked_slides=examples.slides)
    taught_on = tuple(sorted({*examples.slide_keys, *(base.taught_on if base else ())}))
    model = Model(network, (), TAUGHT, examples.recipe, None, reference, about)
    return replace(model, tissues=tuple(names), taught_on=taught_on)


def _discriminant(features: Tensor, labels: Tensor, unmarked: Tensor) -> MapNetwork:
    """Linear discriminant analysis: the nearest class mean, once each class has been made round.

    A few marks say little about how a class varies, so the unmarked patches, each in the class that
    the marks alone give it, count for half of that. They do not move the means.
    """
    mean, std = features.mean(0), _spread(torch.cat([features, unmarked]))
    marked, others = (features - mean) / std, (unmarked - mean) / std
    centres = _means(marked, labels)
    within = _scatter(marked, labels)
    if len(others):
        weights = torch.cholesky_solve(centres.T, _shrunk_root(within))
        guesses = (others @ weights - (centres.T * weights).sum(0) / 2).argmax(1)
        within = (within + _scatter(others, guesses)) / 2
    root = _shrunk_root(within)
    # Only the means' directions decide. The others are for the feature space and for searches.
    some = torch.cat([marked, others])
    points = torch.cat([centres, some[every_nth(len(some), 4 * _DIRECTIONS)]])
    rounded = torch.linalg.solve_triangular(root, points.T, upper=False).T
    principal = torch.linalg.svd(rounded, full_matrices=False).Vh[:_DIRECTIONS]
    basis = torch.linalg.qr(torch.cat([rounded[: len(centres)], principal]).T).Q
    projection = torch.linalg.solve_triangular(root.T, basis, upper=True).T
    return MapNetwork.of(mean, std, projection, centres @ projection.T)


def _corrected(
    base: Model, names: Sequence[str], features: Tensor, labels: Tensor, unmarked: Tensor
) -> MapNetwork:
    """The base's space with one more axis for each prototype, along which only that one lies.

    A patch's place on those axes is linear in its features, and adds to its logits. It is fitted so
    that the marks come out right and the anchors, which are all other patches, stay as they were.
    """
    old = base.network
    anchors = torch.cat([unmarked, base.reference.features if base.reference else unmarked[:0]])
    everything = torch.cat([features, anchors])
    projected, count = old.project(everything), len(features)
    prototypes = torch.stack(
        [
            old.prototypes[base.prototypes.index(name)]
            if name in base.prototypes
            else projected[:count][labels == place].mean(0)
            for place, name in enumerate(names)
        ]
    )
    squared = torch.cdist(projected, prototypes).square()
    is_new = torch.tensor([name not in base.prototypes for name in names])
    before = squared.masked_fill(is_new, torch.inf)
    first, second = before.topk(2, largest=False).values.T
    # Methods differ in their scale, so it is set by how clearly a typical patch has its class.
    temperature = (second - first).median().clamp_min(1e-6) / _MARGIN
    # Centred on the anchors, so that what pulls the marks one way does not push them the other.
    mean, std = anchors.mean(0) if len(anchors) else old.mean, _spread(everything)
    anchored = (-before[count:] / temperature).softmax(1)
    weight, bias = _fit_offsets((everything - mean) / std, -squared / temperature, labels, anchored)
    # −|x − reach·eₖ|² / temperature is, but for what all classes share, 2·reach·xₖ / temperature.
    reach = (temperature * _MARGIN / 8).sqrt()
    weight, bias = (part * temperature / (2 * reach) for part in (weight / std, bias))
    bias = bias + weight @ (old.mean - mean)
    axes = reach * (torch.eye(len(names)) - 1 / len(names))
    network = MapNetwork.of(
        old.mean,
        old.std,
        torch.cat([old.projector.weight, weight * old.std]),
        torch.cat([prototypes, axes], 1),
    )
    network.projector.bias.copy_(torch.cat([old.projector.bias, bias]))
    network.floor[: len(old.projector.bias)] = _floor(old)
    return network


@torch.enable_grad()
def _fit_offsets(
    x: Tensor, logits: Tensor, labels: Tensor, anchored: Tensor
) -> tuple[Tensor, Tensor]:
    """A linear layer to add to `logits`, whose first rows have `labels`. The rest are to keep the
    probabilities that they are `anchored` to.

    An anchor's loss is bounded, so that those which share a corrected mistake can be given up.
    """
    # Not torch's own, since making any of its optimisers imports its compiler, for over a second.
    from scipy.optimize import minimize

    shape = logits.shape[1], x.shape[1] + 1
    marks, even = len(labels), 1 / labels.bincount(minlength=logits.shape[1]).clamp_min(1)

    def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        layer = torch.tensor(values.reshape(shape), dtype=x.dtype, requires_grad=True)
        now = logits + torch.addmm(layer[:, -1], x, layer[:, :-1].T)
        lost = (now[marks:].softmax(1) - anchored).square()
        value = cross_entropy(now[:marks], labels, even)
        value = value + _ANCHOR_WEIGHT * lost.sum() / max(1, len(lost))
        value = value + _PENALTY * layer.square().sum()
        return value.item(), torch.autograd.grad(value, layer)[0].double().numpy().ravel()

    start, limit = np.zeros(shape).ravel(), {"maxiter": _STEPS}
    best = minimize(loss, start, method="L-BFGS-B", jac=True, options=limit).x
    layer = torch.tensor(best.reshape(shape), dtype=x.dtype)
    return layer[:, :-1], layer[:, -1]


def _floor(network: Network) -> Tensor | float:
    return network.floor if isinstance(network, MapNetwork) else 0.0


def _spread(features: Tensor) -> Tensor:
    return floored(features.std(0, correction=0))


def _means(points: Tensor, labels: Tensor) -> Tensor:
    """A row for each label that occurs."""
    return torch.stack([points[labels == label].mean(0) for label in labels.unique()])


def _scatter(points: Tensor, labels: Tensor) -> Tensor:
    residuals = points - _means(points, labels)[labels.unique(return_inverse=True)[1]]
    return residuals.T @ residuals / len(points)


def _shrunk_root(scatter: Tensor) -> Tensor:
    return torch.linalg.cholesky(scatter + _SHRINKAGE * torch.eye(len(scatter)))
