"""Finding models, and loading each once."""

from pathlib import Path

from tpmil.analysis.result import check_fit
from tpmil.errors import TPMILError
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.download import on_disk, supplied_path
from tpmil.features.files import list_feature_files, read_bag
from tpmil.features.recipe import Recipe
from tpmil.model.model import Model
from tpmil.model.run import FINAL_MODEL, ROLES, Run, load_model
from tpmil.slides.finding import content_key, find_files
from tpmil.workspace.cache import until_changed
from tpmil.workspace.fence import FENCE, OUTSIDE


def checkpoint_of(path: Path) -> Path:
    return path / FINAL_MODEL if path.is_dir() else path


@until_changed(256, checkpoint_of)
def model_key(path: Path) -> str:
    """The same for a model wherever it is copied. A run differs from its bare checkpoint."""
    return content_key(checkpoint_of(path))[:12] + ("-run" if path.is_dir() else "")


def cached_run(path: Path) -> Run:
    # A missing checkpoint has no version to be kept by, and `load_model` says what is wrong.
    return _kept_run(path) if checkpoint_of(path).is_file() else _load(path)


def find_models(folder: Path) -> list[Path]:
    """The finished runs and lone checkpoints in a folder. A run's folds are not listed."""
    files = find_files([folder], [".safetensors"])
    runs = {path.parent for path in files if (path.parent / ROLES).is_file()}
    lone = [path for path in files if not any(path.is_relative_to(run) for run in runs)]
    return sorted([*(run for run in runs if checkpoint_of(run).is_file()), *lone])


def encoder_note(recipe: Recipe) -> str:
    """What it takes for a model with this recipe to analyse slides on this machine."""
    if recipe.gaps:
        return (
            f"Its training features did not record their {', '.join(recipe.gaps)}, so it cannot "
            "analyse raw slides. Choose a folder of features for them on the Slides page."
        )
    blueprint = CATALOGUE.get(recipe.encoder or "")
    needs = f"It needs the encoder {recipe.encoder}"
    if blueprint and on_disk(blueprint.repository, blueprint.file):
        return f"{needs}, which is on this machine."
    if blueprint and blueprint.gated:
        return (
            f"{needs}, whose download is gated: ask for access at huggingface.co/"
            f"{blueprint.repository}, then sign in on this machine with `hf auth login`."
        )
    if blueprint and "/" not in blueprint.repository:
        return (
            f"{needs}. Save its weights as {supplied_path(blueprint.repository, blueprint.file)}."
        )
    return f"{needs}, which is downloaded from Hugging Face the first time it is used."


def features_fit(folder: Path, model: Model) -> bool:
    """Judged by the folder's first file."""
    try:
        for path in list_feature_files(folder)[:1]:
            check_fit(read_bag(path), model)
    except TPMILError:
        return False
    return True


def _load(path: Path) -> Run:
    if not FENCE.allows_whole(path):
        raise TPMILError(OUTSIDE)
    return load_model(path)


_kept_run = until_changed(8, checkpoint_of)(_load)
