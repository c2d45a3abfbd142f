import errno
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import pytest
from huggingface_hub import errors

from tpmil.errors import TPMILError
from tpmil.features.download import fetch, fetch_weights, on_disk, supplied_path

REPOSITORY, FILE = "lab/model", "model.safetensors"


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download := Mock())
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", Mock())
    return download


def refusal(kind):
    return kind("refused", response=Mock(headers={}))


def test_without_internet_the_message_names_a_folder_and_a_file_put_there_is_used(hub):
    hub.side_effect = errors.LocalEntryNotFoundError("no connection")
    path = supplied_path(REPOSITORY, FILE)
    with pytest.raises(TPMILError, match=f"or get {FILE} from https://") as raised:
        fetch_weights(REPOSITORY, FILE)
    assert str(path.parent) in str(raised.value)
    path.parent.mkdir(parents=True)
    path.touch()
    assert fetch_weights(REPOSITORY, FILE) == path
    assert hub.call_count == 1


@pytest.mark.parametrize(
    ("kind", "advice"),
    [
        (errors.GatedRepoError, "is gated: ask for access at .*lab/model.*hf auth login"),
        (errors.RepositoryNotFoundError, "check the encoder's name"),
    ],
)
def test_a_refusal_is_not_blamed_on_the_network(hub, kind, advice):
    hub.side_effect = refusal(kind)
    with pytest.raises(TPMILError, match=advice):
        fetch(REPOSITORY, FILE)


def test_weights_that_are_not_on_the_hub_are_asked_for_in_words_that_suit_the_app(hub):
    with pytest.raises(TPMILError) as raised:
        fetch("dsmil", "model.pth")
    assert str(raised.value).endswith(f"save them as {supplied_path('dsmil', 'model.pth')}.")


def test_a_full_disk_is_not_blamed_on_the_network(hub):
    hub.side_effect = OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(OSError, match="No space"):
        fetch(REPOSITORY, FILE)


def test_a_repository_without_safetensors_gives_its_pickle(hub):
    hub.side_effect = [refusal(errors.RemoteEntryNotFoundError), "downloaded"]
    assert fetch_weights(REPOSITORY, FILE) == Path("downloaded")
    assert hub.call_args.args == (REPOSITORY, "pytorch_model.bin")


def test_a_download_reports_its_progress(hub):
    def download(repository, file, tqdm_class):
        with tqdm_class(total=100, mininterval=0) as bar:
            bar.update(40)
            bar.update(60)
        return "downloaded"

    hub.side_effect, reports = download, []
    fetch(REPOSITORY, FILE, lambda now: reports.append((now.done, now.total)))
    assert list(dict.fromkeys(reports)) == [(0, 0), (0, 100), (40, 100), (100, 100)]


@pytest.mark.parametrize("spelling", ["MahmoodLab--UNI", "MahmoodLab--uni"])
@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_weights_that_another_program_cached_are_used(hub, spelling, file, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    cached = tmp_path / f"models--{spelling}"
    for path in cached / "refs/main", (weights := cached / "snapshots/abc" / file):
        path.parent.mkdir(parents=True)
        path.write_text("abc")
    assert fetch_weights("MahmoodLab/UNI", "pytorch_model.bin") == weights
    assert on_disk("MahmoodLab/UNI2-h", file) is None
    hub.assert_not_called()
