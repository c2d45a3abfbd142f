"""What the visitors of a shared app may open."""

import os
from dataclasses import dataclass
from pathlib import Path

from tpmil.errors import TPMILError

OUTSIDE = "This app is shared, and opens only the folders that it was started with."


@dataclass(frozen=True)
class PathAllowlist:
    """An app that is not shared has no `roots`, and allows everything."""

    roots: tuple[Path, ...] = ()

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
