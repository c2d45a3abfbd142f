"""`tpmil demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tpmil.cli.console import progress_bar, say


def demo(
    folder: Annotated[Path, Argument(metavar="DIR", file_okay=False, help="Where to draw them.")],
    count: Annotated[int, Option(min=1, help="How many slides.")] = 24,
    seed: Annotated[int, Option(min=0, help="Another seed draws other slides.")] = 0,
    subtypes: Annotated[int, Option(min=1, max=3, help="How many tumour subtypes.")] = 2,
    normal: Annotated[bool, Option("--normal", help="Also draw slides without tumour.")] = False,
) -> None:
    """Draw a cohort of synthetic slides, with labels.csv and true masks."""
    from tpmil.demo.cohort import draw_cohort
    from tpmil.demo.masks import NORMAL, SUBTYPES

    labels = (*SUBTYPES[:subtypes], NORMAL) if normal else SUBTYPES[:subtypes]
    with progress_bar() as bar:
        slides = draw_cohort(folder, count=count, seed=seed, labels=labels)
        drawn = list(bar.track(slides, count, description="Drawing"))
    say(f"Drew {len(drawn)} synthetic slides in {folder / 'slides'}, with labels.csv and masks.")
