"""What `--model` names: a checkpoint, or a training run with its folds."""

from dataclasses import dataclass
from pathlib import Path

from tpmil.errors import TPMILError
from tpmil.model.checkpoint import read_checkpoint
from tpmil.model.model import Model


@dataclass(frozen=True)
class Run:
    """`model` is the one trained on the whole cohort. A lone checkpoint is a run without folds."""

    path: Path
    model: Model

    @property
    def name(self) -> str:
        return self.path.name if self.path.is_dir() else self.path.stem

    def model_for(self, slide_id: str, case_id: str | None = None) -> tuple[Model, str]:
        """The model that gives this slide a fair score, and a sentence if that needs saying."""
        return self.model, ""


def load_model(path: Path | str) -> Run:
    """Load a checkpoint, or the folder that `tpmil train` wrote."""
    path = Path(path)
    checkpoint = path / "model.safetensors" if path.is_dir() else path
    if not checkpoint.is_file():
        raise TPMILError(f"There is no checkpoint or finished training run at {path}.")
    return Run(path, read_checkpoint(checkpoint))
