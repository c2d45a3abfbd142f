"""What the visitors of a shared app may open."""

import os
from collections.abc import Iterable
from pathlib import Path

from tpmil.errors import TPMILError


class Fence:
    """It has no `roots`, and allows everything, until the app is shared."""

    def __init__(self) -> None:
        self.roots: list[Path] = []

    @property
    def is_up(self) -> bool:
        return bool(self.roots)

    def allows(self, *paths: Path | None) -> bool:
        """Judged by where each path really leads, past links and `..`, and not by what is there."""
        real = (Path(os.path.realpath(path)) for path in paths if path)
        return not self.roots or all(any(map(path.is_relative_to, self.roots)) for path in real)

    def allows_whole(self, path: Path) -> bool:
        """For a run or a validation, whose files are read as one."""
        return not self.roots or (self.allows(path) and self.allows(*path.glob("*")))

    def check(self, *paths: Path | None) -> None:
        if not self.allows(*paths):
            raise TPMILError(OUTSIDE)

    def put_around(self, paths: Iterable[Path]) -> None:
        self.roots = list(dict.fromkeys(path.resolve() for path in paths))


OUTSIDE = "This app is shared, and opens only the folders that it was started with."
FENCE = Fence()
