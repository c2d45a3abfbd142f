"""`tpmil compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from tpmil.cli.options import Out
from tpmil.memory import lasting_imports


def compare(
    runs: Annotated[
        list[Path], Argument(help="Folders of runs or validations. The first is the reference.")
    ],
    out: Out,
) -> None:
    """Test whether each run scores differently from the first, on the slides that they share."""
    with lasting_imports():
        from tpmil.pipeline.compare import compare

    compare(runs, out)
