"""A model as one safetensors file. Nothing in it is ever executed."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from tpmil.errors import TPMILError, check_version
from tpmil.features.recipe import Recipe
from tpmil.files import write_file
from tpmil.limits import check_size
from tpmil.model.calibration import Calibration
from tpmil.model.model import MAP_TITLES, METHOD_TITLES, Description, Model, Reference
from tpmil.model.network import MapNetwork, Network

FORMAT_VERSION = 2
MAX_BYTES = 10**9


def write_checkpoint(model: Model, path: Path) -> None:
    tensors = dict(model.network.state_dict())
    if model.reference:
        tensors["reference.features"] = model.reference.features.contiguous()
        tensors["reference.spread"] = model.reference.spread.clone()
    header = {
        "format": FORMAT_VERSION,
        "classes": model.classes,
        "normal_class": model.normal_class,
        "method": model.method,
        "recipe": model.recipe.to_dict(),
        "description": asdict(model.description),
        "familiarity_limit": model.reference.limit if model.reference else None,
        "calibration": asdict(model.calibration) if model.calibration else None,
        "tissues": model.tissues,
    }
    if model.taught_on:
        header["taught_on"] = model.taught_on
    write_file(safetensors.torch.save(tensors, {"tpmil": json.dumps(header)}), path)


def read_checkpoint(path: Path) -> Model:
    check_size(path, MAX_BYTES, "checkpoint")
    try:
        return _read(path)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise TPMILError(
            f"{path.name} is not a TPMIL model: choose the folder of a training run, or a "
            ".safetensors checkpoint that TPMIL has trained or imported."
        ) from error


def _read(path: Path) -> Model:
    # Read once and whole, so that all of it is of one version if someone overwrites the file.
    content = path.read_bytes()
    length = int.from_bytes(content[:8], "little")
    header = json.loads(json.loads(content[8 : 8 + length])["__metadata__"]["tpmil"])
    check_version(path.name, header["format"], FORMAT_VERSION)
    tensors = safetensors.torch.load(content)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise TPMILError(f"{path.name} holds weights that are NaN or infinite. Train it again.")
    reference = None
    if header["familiarity_limit"] is not None:
        features, spread = tensors.pop("reference.features"), tensors.pop("reference.spread")
        reference = Reference(features, spread, header["familiarity_limit"])
    calibration = header.get("calibration")  # Version 1 has none.
    model = Model(
        network_from(tensors),
        tuple(header["classes"]),
        header["method"],
        Recipe.from_json(json.dumps(header["recipe"])),
        header["normal_class"],
        reference,
        Description(**_with_tuples(header["description"])),
        path.stem,
        hashlib.sha256(content).hexdigest()[:12],
        Calibration(**_with_tuples(calibration)) if calibration else None,
        tuple(map(str, header.get("tissues", ()))),
        tuple(map(str, header.get("taught_on", ()))),
    )
    sizes = model.network.classifier.out_features, len(model.network.prototypes)
    if sizes != (len(model.classes), len(model.prototypes)):
        raise ValueError("the header does not describe these weights")
    if model.method not in (METHOD_TITLES if model.classes else MAP_TITLES):
        raise ValueError("a trained model has classes, and a model that only maps has none")
    if model.calibration and len(model.calibration.slopes) != len(model.classes):
        raise ValueError("the calibration is for other classes")
    return model


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in dict(fields).items()}


def network_from(tensors: dict[str, Tensor]) -> Network:
    """A network with these weights, sized to fit them and ready for inference."""
    hidden, width = tensors["projector.weight"].shape
    classes, gate = len(tensors["classifier.weight"]), len(tensors["attention_v.weight"])
    prototypes = len(tensors["prototypes"])
    if classes:
        network = Network(width, classes, prototypes, hidden, gate)
    else:
        network = MapNetwork(width, prototypes, hidden)
    network.load_state_dict(tensors)
    return network.eval().requires_grad_(False)
