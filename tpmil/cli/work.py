"""What a command does to each slide, whether here or on a cluster's worker."""

from pathlib import Path
from typing import Protocol

from tpmil.errors import NoTissue, TPMILError, sentence
from tpmil.workspace.progress import Watch
from tpmil.workspace.results import Summary


class Work(Protocol):
    """It is sent to workers, so it holds absolute paths and settings, and nothing loaded."""

    @property
    def out(self) -> Path: ...

    @property
    def needs(self) -> list[Path]:
        """The files that it reads, besides its inputs."""

    def prepare(self, watch: Watch) -> str:
        """Get this process ready and say how it will work, or raise if no slide could succeed."""

    def __call__(self, path: Path, watch: Watch) -> Summary: ...


class Earlier(Summary):
    """Of a slide that was skipped, because an earlier run had finished it."""


def attempt(work: Work, path: Path, watch: Watch) -> Summary:
    """Whatever goes wrong is this slide's summary."""
    try:
        return work(path, watch)
    except NoTissue as error:
        return Summary("no_tissue", message=str(error))
    except (TPMILError, OSError) as error:
        return Summary("failed", message=sentence(error))
    except Exception as error:  # Such as a lack of memory, which must not cost the batch.
        return Summary("failed", message=f"{path.name} failed with {error!r}.")
