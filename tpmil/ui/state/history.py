"""What has been opened in the app, in this start or an earlier one."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache

from tpmil.cohort.records import SlideRecord
from tpmil.errors import TPMILError
from tpmil.files import cache_dir, demo_model_path
from tpmil.store.keys import key_of
from tpmil.store.reviews import reader_names
from tpmil.store.settings import Settings
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.library import Library, library
from tpmil.ui.state.project import Project, named_path


class History:
    """A shared app neither shows nor forgets what its owner has had open elsewhere."""

    def __init__(self, library: Library) -> None:
        self._library, self._settings = library, Settings()
        self._values: LRUCache[str, Any] = LRUCache(256)
        self._lock = Lock()
        self.visits: dict[str, float] = {}
        slides, models, project = named_path("TPMIL_SLIDES"), self._named_models(), self._latest
        if slides and slides != project.slides:
            earlier = (each for each in self.projects if each.slides == slides)
            project = next(earlier, Project(slides, self._carried(project.model)))
        if models and project.model not in models:
            project = replace(project, model=models[0])
        if slides or models:
            self.remember(project)
        self._first = project

    @property
    def projects(self) -> list[Project]:
        """The latest first."""
        return list(filter(self.may_show, map(Project.from_json, self._settings.get("recent", []))))

    def may_show(self, project: Project) -> bool:
        paths = project.slides, project.model, project.sheet, project.features
        return self._library.allowlist.allows(*paths)

    @property
    def default_project(self) -> Project:
        """What a new tab opens. One visitor's choice must not decide what the next one gets."""
        return self._first if self._library.is_shared else self._latest

    @property
    def _latest(self) -> Project:
        """Where the user left off, or the demo."""
        demo = demo_project()
        last = next(iter(self.projects), demo)
        # A demo folder from another release is not this one's, and may be gone.
        return replace(demo, model=last.model) if last.slides.is_relative_to(cache_dir()) else last

    def moved_to(self, folder: Path, current: Project) -> Project:
        """The folder as it was last opened, under the model in use if that is the user's own."""
        named = next(iter(self._named_models()), None) if current.model else None
        earlier = (each for each in self.projects if each.slides == folder)
        found = next(earlier, Project(folder, named))
        return replace(found, model=self._carried(current.model) or found.model)

    def _carried(self, model: Path | None) -> Path | None:
        """The demo model knows only drawn slides, so it follows nobody who has not asked for it."""
        return None if model == demo_model_path() and model not in self._named_models() else model

    def remember(self, project: Project) -> None:
        self._settings.remember("recent", asdict(project))

    @property
    def last_slide(self) -> str:
        return "" if self._library.is_shared else self._settings.get("last_slide", "")

    @last_slide.setter
    def last_slide(self, key: str) -> None:
        if not self._library.is_shared:
            self._settings.set("last_slide", key)

    def note_visit(self, key: str) -> None:
        """A slide that is open may be reviewed or corrected, so worklists must read it again."""
        self.visits[key] = time.monotonic()

    def key_for(self, value: object) -> str:
        """Store a value that an address cannot hold, and return the key that stands for it."""
        key = key_of(json.dumps(value, default=os.fspath))[:10]
        if self.value_of(key) is None:
            self._settings.set(f"address-{key}", value)
        return key

    def value_of(self, key: str, default: Any = None) -> Any:
        with self._lock:
            if self._values.get(key) is None:
                self._values[key] = self._settings.get(f"address-{key}")
            return default if self._values[key] is None else self._values[key]

    @property
    def models(self) -> list[Path]:
        paths = [*(each.model for each in self.projects if each.model), *self._named_models()]
        paths += sorted(self._library.runs.glob("*"))
        return list(filter(self._library.has_model, dict.fromkeys([*paths, demo_model_path()])))

    @property
    def evaluations(self) -> list[Path]:
        paths = dict.fromkeys([*self.models, *map(Path, self._settings.get("evaluations", []))])
        return list(filter(self._library.has_evaluation, paths))

    def add_evaluations(self, folders: list[Path]) -> None:
        self._settings.remember("evaluations", *folders)

    @property
    def readers(self) -> list[str]:
        """Names to offer, so that each reader keeps to one spelling. Visitors are told none."""
        return [] if self._library.is_shared else reader_names()

    def locate(self, projects: Iterable[Project], name: str) -> tuple[Project, SlideRecord] | None:
        """The first of these projects that has a slide of this name or key, and that slide."""
        for project in projects:
            with suppress(TPMILError):
                for record in self._library.listing(project).records:
                    if name in (record.name, record.key):
                        return project, record
        return None

    def _named_models(self) -> list[Path]:
        named = named_path("TPMIL_MODELS")
        # A path that holds no model is passed on, for the page to say what is wrong with it.
        return (self._library.models_in(named) or [named]) if named else []


@cache
def history() -> History:
    """The running app's own."""
    return History(library())
