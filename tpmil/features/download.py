"""Encoder weights: from the user's encoders folder, or downloaded once from Hugging Face."""

import errno
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError, RepositoryNotFoundError

from tpmil.errors import TPMILError
from tpmil.features.transfer import download
from tpmil.files import data_dir
from tpmil.progress import ProgressCallback, ignore_progress

SAFETENSORS, PICKLE = "model.safetensors", "pytorch_model.bin"
CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"


class MissingFile(TPMILError):
    """There is no such file in a folder, or Hugging Face answered that it has none."""


def supplied_path(repository: str, file: str) -> Path:
    """Where a machine without internet is given this file."""
    return data_dir() / "encoders" / repository / file


def on_disk(repository: str, file: str) -> Path | None:
    """Weights count in either format, and under whatever capitals another program asked for."""
    for name in _formats(file):
        if (supplied := supplied_path(repository, name)).is_file():
            return supplied
        for spelling in repository, *_cached_spellings(repository):
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(spelling, name), str):
                return Path(cached)
    return None


def in_folder(folder: Path, file: str) -> Path:
    for name in _formats(file):
        if (folder / name).is_file():
            return folder / name
    raise MissingFile(f"The encoder's folder {folder} has no {' or '.join(_formats(file))}.")


def files_of(weights: Path) -> list[Path]:
    """The file itself or, in a model's folder, those that can decide its features."""
    if not weights.is_dir():
        return [weights]
    files = (weights / name for name in (CONFIG, PROCESSOR, SAFETENSORS, PICKLE))
    return [file for file in files if file.is_file()]


def _formats(file: str) -> list[str]:
    others = {SAFETENSORS, PICKLE} - {file}
    return [file, *others] if len(others) == 1 else [file]


def _cached_spellings(repository: str) -> list[str]:
    """Hugging Face ignores capitals, but its cache keeps a folder for each spelling."""
    folders = Path(constants.HF_HUB_CACHE).glob("models--*")
    names = (folder.name.removeprefix("models--").replace("--", "/") for folder in folders)
    return sorted(name for name in names if name.lower() == repository.lower())


def fetch_weights(repository: str, file: str, progress: ProgressCallback = ignore_progress) -> Path:
    """Like `fetch`. Older repositories, as timm allows, hold a pickle in place of safetensors."""
    try:
        return fetch(repository, file, progress)
    except MissingFile:
        if file != SAFETENSORS:
            raise
        return fetch(repository, PICKLE, progress)


def fetch(repository: str, file: str, progress: ProgressCallback = ignore_progress) -> Path:
    """The file's path. The network is not touched when it is already on this machine."""
    if path := on_disk(repository, file):
        return path
    page, folder = f"https://huggingface.co/{repository}", supplied_path(repository, file).parent
    if "/" not in repository:
        raise TPMILError(
            f"The weights of {repository} are not on Hugging Face: save them as {folder / file}."
        )
    try:
        return download(repository, file, progress)
    except GatedRepoError as error:
        raise TPMILError(
            f"The encoder {repository} is gated: ask for access at {page}, then sign in on this "
            "machine with `hf auth login`."
        ) from error
    except (RepositoryNotFoundError, RemoteEntryNotFoundError) as error:
        raise MissingFile(
            f"There is no {file} at {page}: check the encoder's name or, if it is private, sign "
            "in with `hf auth login`."
        ) from error
    except Exception as error:  # The hub lets its HTTP client's own errors through.
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            raise  # The fault is the disk's, and says so itself.
        raise TPMILError(
            f"The encoder {repository} could not be downloaded: check the connection and try "
            f"again, or get {file} from {page} on another machine and put it in {folder}."
        ) from error
