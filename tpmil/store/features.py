"""Finding a slide's features, in the cache or wherever `extract` wrote them, and keeping new ones.

A file is judged by what it says of itself, never by its name, so it serves any model and any
interface that asks for the same patches under the same recipe.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from tpmil import versions
from tpmil.errors import TPMILError
from tpmil.features.bag import Bag
from tpmil.features.files import read_bag, read_header, write_bag
from tpmil.features.patches import side_of
from tpmil.features.precision import ACCEPTED_PRECISIONS
from tpmil.features.recipe import Recipe
from tpmil.files import cache_dir
from tpmil.slides.finding import find_files
from tpmil.slides.identity import checksum, last_modified
from tpmil.slides.slide import Slide
from tpmil.store import cache
from tpmil.store.keys import content_of, key_of, until_changed

_header = until_changed(20_000)(read_header)


@until_changed(64)
def _files_by_slide(folder: Path) -> dict[str, list[Path]]:
    """By content key. Remembered, or each slide of a cohort would search every folder again."""
    files = defaultdict(list)
    for path in find_files([folder], [".h5"]):
        if header := _header(path):
            files[header.slide_key].append(path)
    return files


def sample_in(path: Path | None) -> Bag | None:
    """The header of a feature file that holds only a sample of its slide."""
    header = header_of(path)
    return header if header and header.sampled_from else None


def slide_key_in(path: Path) -> str:
    """The content key of the slide that a feature file of ours was made from, or ""."""
    header = header_of(path)
    return header.slide_key if header else ""


def header_of(path: Path | None) -> Bag | None:
    """None for a slide, and for another program's features."""
    return _header(path) if path and path.suffix.lower() == ".h5" else None


class FeatureStore:
    """`precision` is the one asked for. `folders` may hold feature files, besides the cache."""

    def __init__(
        self, slide: Slide, recipe: Recipe, precision: str, folders: Sequence[Path] = ()
    ) -> None:
        self._slide, self._recipe = slide, recipe
        self._precision, self._folders = precision, folders
        self._content, self._modified = content_of(slide.path), last_modified(slide.path)
        self._side = side_of(slide, recipe)

    def headers(self) -> Iterator[Bag]:
        """Each file that holds usable patches of the slide, as a bag without its numbers."""
        return self._usable(self._candidates())

    def find(self, sample: int | None = None) -> Bag | None:
        """The bag of the whole slide or its `sample` or, failing that, the largest there is."""
        incomplete = []
        for header in self.headers():
            if not self.is_complete(header, sample):
                incomplete.append(header)
            elif bag := self._read(header):
                return bag
        return next(filter(None, map(self._read, sorted(incomplete, key=len, reverse=True))), None)

    def is_complete(self, bag: Bag, sample: int | None = None) -> bool:
        """Whether it has just the patches that tissue detection would now find, or their sample."""
        whole, keep_ink = bag.sampled_from or len(bag), self._slide.corrections.keep_ink
        wanted = min(sample or whole, whole), versions.TISSUE, keep_ink
        return (len(bag), bag.tissue_version, bag.keeps_ink) == wanted

    def has_whole_slide(self) -> bool:
        return any(map(self.is_complete, self.headers()))

    def extra(self) -> Iterator[Bag]:
        """The chunks of patches of finer maps and of Include regions, read one at a time."""
        return filter(None, map(self._read, self._usable(sorted(cache.files("shifted")))))

    def save(self, bag: Bag) -> None:
        """It takes the place of the sample or the interrupted extraction that it grew from."""
        key = key_of(self._modified, self._side, bag.recipe, bag.precision)
        path = cache.path_of("features", f"{self._content}-{key}.h5")
        # Another process may have come further meanwhile.
        if not (bag.sampled_from and any(len(held) > len(bag) for held in self._usable([path]))):
            self._write(bag, path)

    def save_extra(self, bag: Bag) -> None:
        self._write(bag, cache.path_of("shifted", f"{self._content}-{uuid4().hex}.h5"))

    def _candidates(self) -> Iterator[Path]:
        """The likely files first. The rest, for a renamed slide, are opened only if need be."""
        yield from (folder / f"{self._slide.id}.h5" for folder in self._folders)
        cached = cache_dir() / "features"
        with suppress(OSError):
            yield from sorted(cached.glob(f"{self._content}-*.h5"))
        for folder in cached, *self._folders:
            with suppress(OSError):
                yield from _files_by_slide(folder).get(self._content, ())

    def _usable(self, paths: Iterable[Path]) -> Iterator[Bag]:
        for header in filter(None, map(_header, paths)):
            if (
                header.slide_key == self._content
                and header.grid is not None
                and header.grid.size == self._side
                and not header.recipe.conflicts(self._recipe)
                and header.precision in ACCEPTED_PRECISIONS[self._precision]
                and header.encoding_version == versions.ENCODING
                and self._is_unchanged(header)
            ):
                yield header

    def _is_unchanged(self, header: Bag) -> bool:
        """The content key only samples a slide. If its time has changed, every byte is compared."""
        assert header.path
        if header.slide_modified == -1:  # The file does not record it.
            return header.path.stat().st_mtime_ns >= self._modified
        if header.slide_modified == self._modified:
            return True
        return bool(header.slide_checksum) and header.slide_checksum == self._checksum

    @cached_property
    def _checksum(self) -> int:
        return checksum(self._slide.path)

    def _read(self, header: Bag) -> Bag | None:
        assert header.path
        with suppress(TPMILError):  # It is gone or damaged, and can be encoded again.
            bag = replace(read_bag(header.path), slide_id=self._slide.id)
            cache.note_use(header.path)
            return bag
        return None

    def _write(self, bag: Bag, path: Path) -> None:
        with suppress(OSError):  # Without a cache that can be written, the work still gets done.
            write_bag(bag, path)
            cache.trim()
