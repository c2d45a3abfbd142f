"""What people have corrected about slides. The app, the commands and Python all use it."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from tpmil.slides.slide import Corrections
from tpmil.store import by_content


def saved_corrections(slides: Iterable[Path]) -> dict[Path, Corrections]:
    return {
        slide: Corrections(row["mpp"], bool(row["keep_ink"]))
        for slide, (row,) in by_content.every("corrections", slides).items()
    }


def save_corrections(slide: Path, corrections: Corrections) -> None:
    by_content.insert("corrections", slide, asdict(corrections))
