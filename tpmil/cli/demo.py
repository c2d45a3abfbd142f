"""`tpmil demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpmil.progress import Progress


def demo(
    folder: Annotated[
        Path, Argument(metavar="DIR", file_okay=False, help="The folder to write to.")
    ],
    count: Annotated[int, Option(min=1, help="How many slides.")] = 24,
    seed: Annotated[int, Option(min=0, help="Another seed draws other slides.")] = 0,
    subtypes: Annotated[int, Option(min=1, max=3, help="How many tumour subtypes.")] = 2,
    normal: Annotated[bool, Option("--normal", help="Also draw slides without tumour.")] = False,
) -> None:
    """Draw a cohort of synthetic slides, with labels.csv and true masks."""
    from tpmil.demo.cohort import draw_cohort
    from tpmil.demo.masks import NORMAL, SUBTYPES
    from tpmil.progress_bar import progress_bar

    labels = (*SUBTYPES[:subtypes], NORMAL) if normal else SUBTYPES[:subtypes]
    with progress_bar() as progress:
        for done, _ in enumerate(draw_cohort(folder, count=count, seed=seed, labels=labels), 1):
            progress(Progress("Drawing", done, count))
    print(f"Drew {count} synthetic slides in {folder / 'slides'}, with labels.csv and masks.")
