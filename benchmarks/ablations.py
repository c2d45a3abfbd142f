"""The default method, each time without one of its parts."""

from dataclasses import replace

from tpmil.training.methods import METHODS

_WITHOUT = {
    "memory": {"memory": 0},
    "suspect-weight": {"suspect_weight": 0.0},
    "floor": {"floor": 0.0},
    "search": {"search_steps": 0},
    "normal-weight": {"normal_weight": 1.0},
    "shift": {"bag_shift": 0.0},
    "average": {"average_weights": False},
    "smoothing": {"label_smoothing": 0.0},
}
ABLATIONS = {f"no-{part}": replace(METHODS["tpmil"], **off) for part, off in _WITHOUT.items()}
