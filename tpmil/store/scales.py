"""The scales that people have given to slides. The app, the commands and Python all use them."""

from collections.abc import Iterable
from pathlib import Path

from tpmil.store import by_content


def saved_scales(slides: Iterable[Path]) -> dict[Path, float | None]:
    return {slide: row["mpp"] for slide, row in by_content.latest("scales", slides).items()}


def save_scale(slide: Path, mpp: float | None) -> None:
    """None goes back to the file's own scale."""
    by_content.insert("scales", slide, {"mpp": mpp})
