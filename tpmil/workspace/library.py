"""The slides that the app has been pointed at."""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pandas as pd

from tpmil.errors import TPMILError, sentence
from tpmil.features.files import find_feature_files
from tpmil.slides.finding import clashes, find_slides, place_key, slide_id, slide_parts
from tpmil.training.cells import column_key, read_cells, without_extension
from tpmil.training.sheets import SLIDE_COLUMNS, column, read_sheet, spelt_like
from tpmil.workspace.cache import until_changed
from tpmil.workspace.fence import FENCE
from tpmil.workspace.task import SlideOrFeatures

_FRESH_SECONDS = 3


@dataclass(frozen=True)
class Choice:
    """A folder of slides and a model, with their label sheet and ready-made features if any."""

    slides: Path
    model: Path
    sheet: Path | None = None
    label_column: str | None = None
    features: Path | None = None


@dataclass(frozen=True)
class Entry(SlideOrFeatures):
    """A slide, its feature file, or both. `name` is its ID, or its path where two share an ID."""

    name: str
    slide: Path | None
    features: Path | None = None
    label: str = ""
    case_id: str = ""

    @property
    def key(self) -> str:
        """Stands for the slide in an address, where a file's name could identify a patient."""
        return place_key(self.source)


def entries_of(choice: Choice) -> list[Entry]:
    """The folder's slides or, if it has none, its feature files."""
    return _listing(choice)[0]


def fenced_off(choice: Choice) -> int:
    """How many slides and feature files are not used, being links out of a shared app's folders."""
    return _listing(choice)[1]


def locate(choices: Iterable[Choice], name: str) -> tuple[Choice, Entry] | None:
    """The first of these choices that has an entry of this name or key, and that entry."""
    for choice in choices:
        with suppress(TPMILError):
            for entry in entries_of(choice):
                if name in (entry.name, entry.key):
                    return choice, entry
    return None


def _listing(choice: Choice) -> tuple[list[Entry], int]:
    return _list(choice, int(time.monotonic() / _FRESH_SECONDS))


@lru_cache(maxsize=8)
def _list(choice: Choice, moment: int) -> tuple[list[Entry], int]:
    FENCE.check(choice.slides, choice.features)
    if not choice.slides.is_dir():
        raise TPMILError(f"The folder {choice.slides} is not there. Choose another.")
    slides = [path for path in find_slides([choice.slides]) if path.exists()]
    folder = choice.features or (None if slides else choice.slides)
    features = find_feature_files(folder) if folder else {}
    found = len(slides) + len(features)
    slides = [path for path in slides if FENCE.allows(*slide_parts(path))]
    features = {name: path for name, path in features.items() if FENCE.allows(path)}
    return _entries(choice, slides, features), found - len(slides) - len(features)


def _entries(choice: Choice, slides: list[Path], features: dict[str, Path]) -> list[Entry]:
    labels = {} if sheet_problem(choice) else _labels_of(choice)
    names = spelt_like(labels, [*features, *map(slide_id, slides)])
    labels = dict(zip(names, labels.values(), strict=True))
    if not slides:
        return [Entry(name, None, path, *labels.get(name, ())) for name, path in features.items()]
    twins = {path for group in clashes(slides).values() for path in group}
    return [
        # An ID that two slides share does not say whose label or features are meant.
        Entry(path.relative_to(choice.slides).as_posix(), path)
        if path in twins
        else Entry(name := slide_id(path), path, features.get(name), *labels.get(name, ()))
        for path in slides
    ]


def sheet_columns(choice: Choice, names: list[str]) -> pd.DataFrame:
    """The label sheet's other columns, as text by slide ID."""
    if not choice.sheet or sheet_problem(choice):
        return pd.DataFrame()
    table = _columns(choice.sheet)
    return table.set_axis(spelt_like(table.index, names))


@until_changed(2)
def _columns(sheet: Path) -> pd.DataFrame:
    table = read_cells(sheet, lambda keys: bool(keys & set(SLIDE_COLUMNS)), "a slide_id column")
    table.index = pd.Index(column(table, SLIDE_COLUMNS).map(without_extension))
    table = table.loc[~table.index.duplicated(), ~table.columns.duplicated()]
    return table[[name for name in table if name and column_key(name) not in SLIDE_COLUMNS]]


def sheet_problem(choice: Choice) -> str:
    """Why the chosen sheet cannot be used, if so. The slides can be read without it."""
    try:
        _labels_of(choice)
    except (TPMILError, OSError) as error:
        return f"There are no labels. {sentence(error)}"
    return ""


def _labels_of(choice: Choice) -> dict[str, tuple[str, str]]:
    FENCE.check(choice.sheet)
    return _labels(choice.sheet, choice.label_column) if choice.sheet else {}


@until_changed(8)
def _labels(sheet: Path, name: str | None) -> dict[str, tuple[str, str]]:
    rows = read_sheet(sheet, name).rows
    return dict(zip(rows.slide_id, zip(rows.label, rows.case_id, strict=True), strict=True))
