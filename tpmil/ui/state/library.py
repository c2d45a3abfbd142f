"""The app's only way to users' files, and so the one place that checks their paths.

`make lint` refuses any other part of the app that imports a function that reads such a file.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from pathlib import Path

import pandas as pd

from tpmil.analysis.scoring import check_fit
from tpmil.cohort.label_tables import Columns, label_columns
from tpmil.cohort.records import SlideRecord, make_records
from tpmil.cohort.sheets import Sheet, read_columns, read_sheet
from tpmil.errors import TPMILError, explain
from tpmil.evaluation.results import Evaluation, find_evaluations, read_evaluation
from tpmil.export.run_report import REPORT
from tpmil.features.catalogue import CATALOGUE
from tpmil.features.files import (
    FEATURE_SUFFIXES,
    find_feature_files,
    is_feature_file,
    list_feature_files,
    read_bag,
)
from tpmil.features.recipe import Recipe
from tpmil.files import at_once, data_dir, demo_model_path
from tpmil.model.checkpoint import write_checkpoint
from tpmil.model.clam import import_clam, read_clam
from tpmil.model.model import Model
from tpmil.model.run import FINAL_MODEL, METRICS, Run, checkpoint_of, load_model, model_path, run_of
from tpmil.names import match_names, natural_order
from tpmil.phrases import listed
from tpmil.pipeline.patterns import patterns_folder, patterns_path, stored_patterns
from tpmil.pipeline.training.preview import Preview, preview_run
from tpmil.pipeline.training.request import TrainRequest
from tpmil.slides.finding import SLIDE_SUFFIXES, find_files, find_slides, one_per_slide, slide_parts
from tpmil.slides.identity import checksum
from tpmil.store.keys import file_stamp, key_of, until_changed
from tpmil.store.renewed import Renewed
from tpmil.ui.server.access import token
from tpmil.ui.state.allowlist import OUTSIDE, PathAllowlist
from tpmil.ui.state.demo import demo_project
from tpmil.ui.state.project import Project, named_path

_FEW_SLIDES = 200


@dataclass(frozen=True)
class Listing:
    """A project's slides. `warnings` say what could not be used."""

    records: list[SlideRecord]
    warnings: list[str]


@dataclass(frozen=True)
class ModelSummary:
    """What lists of models need, without keeping every model in memory."""

    key: str
    recipe: Recipe
    width: int
    classes: tuple[str, ...]

    @classmethod
    def of(cls, run: Run) -> ModelSummary:
        model = run.model
        return cls(run.key, model.recipe, model.network.projector.in_features, model.classes)


@dataclass(frozen=True)
class Library:
    allowlist: PathAllowlist

    @property
    def is_shared(self) -> bool:
        return bool(self.allowlist.roots)

    @property
    def workspace(self) -> Path:
        """Where the runs that are trained in the app go, and the models that are imported."""
        return _shared_workspace() if self.is_shared else data_dir()

    @property
    def runs(self) -> Path:
        return self.workspace / "runs"

    def listing(self, project: Project) -> Listing:
        """The folder's slides or, if it has none, its feature files.

        A change to the folder itself or to its sheet shows at once. No click waits for the search
        for changes in the subfolders of a large one.
        """
        self.allowlist.check(project.slides, project.features)
        kept = _listing(self, project, project.slides, project.features, project.sheet)
        return kept.fresh() if len(kept.last.records) <= _FEW_SLIDES else kept.latest()

    def _list(self, project: Project) -> Listing:
        if not project.slides.is_dir():
            raise TPMILError(f"The folder {project.slides} is not there. Choose another.")
        slides = _those(Path.exists, find_slides([project.slides]))
        folder = project.features or (None if slides else project.slides)
        features = find_feature_files(folder) if folder else {}
        found, warnings, sheet = len(slides) + len(features), [], None
        if self.is_shared:
            slides = _those(lambda path: self.allowlist.allows(*slide_parts(path)), slides)
            features = self._allowed(features)
        if outside := found - len(slides) - len(features):
            warnings.append(
                f"Links that lead outside the shared folders are left out: {outside:,}."
            )
        try:
            sheet = self.sheet(project.sheet, project.label_column) if project.sheet else None
        except (TPMILError, OSError) as error:
            warnings.append(f"There are no labels. {explain(error)}")
        records = make_records(slides or list(features.values()), features, sheet)
        records.sort(key=lambda record: natural_order(record.name))
        if project.sheet and sheet and records:
            records = self._with_classes(records, project)
            if not any(record.label or record.case_id for record in records):
                warnings.append(f"{project.sheet.name} names none of these slides.")
        if project.features and (lacking := [r.name for r in records if not r.features]):
            warnings.append(
                f"{project.features.name} has no feature file for {len(lacking):,} of the "
                f"{len(records):,} slides, which must be encoded: {listed(lacking, 3)}."
            )
        return Listing(records, warnings)

    def count_files(self, folder: Path) -> tuple[int, int]:
        """The slides and feature files in the folder itself. Searching below it could take long."""
        with suppress(OSError):
            paths = self.children(folder, (*SLIDE_SUFFIXES, *FEATURE_SUFFIXES))
            files = [path for path in paths if path.info.is_file()]
            slides = one_per_slide(path for path in files if path.suffix.lower() in SLIDE_SUFFIXES)
            return len(slides), len({path.stem for path in files if is_feature_file(path)})
        return 0, 0

    def has_record(self, record: SlideRecord) -> bool:
        parts = slide_parts(record.slide) if record.slide else []
        return self.allowlist.allows(*parts, record.features) and bool(file_stamp(record.source))

    def sheet(self, path: Path, label_column: str | None) -> Sheet:
        self.allowlist.check(path)
        return _sheet(path, label_column)

    def sheet_columns(self, project: Project) -> pd.DataFrame:
        """The label sheet's other columns, as text by slide ID. Empty if it cannot be used."""
        with suppress(TPMILError, OSError):
            if project.sheet and self.sheet(project.sheet, project.label_column):
                return _columns(project.sheet)
        return pd.DataFrame()

    def label_columns(self, paths: tuple[Path, ...]) -> Columns:
        self.allowlist.check(*paths)
        return _label_columns(*paths)

    def labels(self, paths: tuple[Path, ...], column: str) -> Sheet:
        self.allowlist.check(*paths)
        return _labels(column, *paths)

    def feature_files(self, folder: Path) -> dict[str, Path]:
        self.allowlist.check(folder)
        return self._allowed(find_feature_files(folder))

    def preview(
        self, request: TrainRequest, slide_ids: tuple[str, ...], unusable: tuple[str, ...]
    ) -> Preview:
        """What training would find among these slides, or among these ready-made features."""
        self.allowlist.check(*request.labels)
        return _preview(request, slide_ids, unusable, *request.labels)

    def check_request(self, request: TrainRequest) -> None:
        """Refuse to train on any file that could not be opened here."""
        if self.is_shared:
            self.allowlist.check(request.folder, request.features, request.out, *request.labels)
            self.allowlist.check(request.annotations)
            self.allowlist.check(*(part for slide in request.slides for part in slide_parts(slide)))
            self.allowlist.check(*find_files([request.features], FEATURE_SUFFIXES))

    def run(self, path: Path) -> Run:
        return _run(self._checked_model(path))

    def queued_run(self, path: Path) -> Run:
        """Only the stored queue may name tissue patterns by their file. Its slides are checked."""
        return _patterns(path) if path.parent == patterns_folder() else self.run(path)

    def patterns(self, project: Project) -> Run:
        self.allowlist.check(project.slides, project.features)
        return _patterns(patterns_path(project.slides, project.features))

    def clam_sizes(self, path: Path) -> tuple[int, int]:
        """How many classes a checkpoint of CLAM's has, and how many numbers it takes of a patch."""
        self.allowlist.check(path)
        return _clam_sizes(path)

    def import_clam(self, path: Path, classes: tuple[str, ...], recipe: Recipe) -> Path:
        """Convert it into the app's own folder. Other answers give another file, as links last."""
        self.allowlist.check(path)
        if self.is_shared and recipe.encoder not in (None, *CATALOGUE):
            # Any other name would have this machine download whatever a visitor points it to.
            raise TPMILError("This app is shared, and uses only the encoders on its list.")
        model, name = import_clam(path, classes, recipe), f"{path.stem}.safetensors"
        if name == FINAL_MODEL:  # It would go by its folder's name, which here is only a key.
            name = f"{path.parent.name} {name}"
        imported = self.workspace / "models" / key_of(checksum(path), classes, recipe) / name
        write_checkpoint(model, imported)
        return imported

    def model_summary(self, path: Path) -> ModelSummary | None:
        """None for a model that cannot be used."""
        with suppress(TPMILError):
            return _model_summary(self._checked_model(path))
        return None

    def has_model(self, path: Path) -> bool:
        return self.allowlist.allows_whole(path) and checkpoint_of(path).is_file()

    def models_in(self, folder: Path) -> list[Path]:
        """The finished runs and lone checkpoints in a folder. A run's folds are not listed."""
        files = find_files([folder], [".safetensors"])
        found = {path if path == folder else run_of(path) or path for path in files}
        return sorted(filter(self.has_model, map(model_path, found)))

    def features_fit(self, folder: Path, model: Model) -> bool:
        """Judged by the folder's first file."""
        with suppress(TPMILError):
            self.allowlist.check(folder)
            for path in list_feature_files(folder)[:1]:
                self.allowlist.check(path)
                check_fit(read_bag(path), model)
            return True
        return False

    def evaluation(self, folder: Path) -> Evaluation:
        if not self.allowlist.allows_whole(folder):
            raise TPMILError(OUTSIDE)
        return _evaluation(folder)

    def has_evaluation(self, folder: Path) -> bool:
        return self.allowlist.allows_whole(folder) and (folder / METRICS).is_file()

    def has_report(self, folder: Path) -> bool:
        return self.allowlist.allows(folder / REPORT) and (folder / REPORT).is_file()

    def run_file(self, folder: Path, name: str) -> bytes:
        self.allowlist.check(folder / name)
        return (folder / name).read_bytes()

    def evaluations_in(self, folder: Path) -> list[Path]:
        self.allowlist.check(folder)
        return list(filter(self.has_evaluation, find_evaluations(folder)))

    def children(self, folder: Path | None, suffixes: Collection[str]) -> list[Path]:
        """Subfolders, then files with these suffixes. Above the shared folders, it lists them."""
        allows = self.allowlist.allows
        if folder and allows(folder):
            # What `info` says came with the folder's list, and costs no call of its own.
            paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
            paths = [path for path in paths if not path.info.is_symlink() or allows(path)]
        else:
            paths = [path.resolve() for path in started_with()]
        wanted = {path for path in paths if path.suffix.lower() in suffixes or path.info.is_dir()}
        return sorted(wanted, key=lambda path: (not path.info.is_dir(), natural_order(path.name)))

    def _allowed(self, files: dict[str, Path]) -> dict[str, Path]:
        names = _those(lambda name: self.allowlist.allows(files[name]), list(files))
        return {name: files[name] for name in names}

    def _with_classes(self, records: list[SlideRecord], project: Project) -> list[SlideRecord]:
        """The records with each label that stands for one of the model's classes spelt like it."""
        summary = self.model_summary(project.model) if project.model else None
        classes = summary.classes if summary else ()
        mapped = {label: name for label, name in project.label_map if name in classes}
        given = list({record.label for record in records})
        spelling = dict(zip(given, match_names(given, classes), strict=True)) | mapped
        return [replace(record, label=spelling[record.label]) for record in records]

    def _checked_model(self, path: Path) -> Path:
        path = model_path(path)
        if not self.allowlist.allows_whole(run_of(path) or path):
            raise TPMILError(OUTSIDE)
        return path


@cache
def library() -> Library:
    """The running app's own."""
    return Library(shared_allowlist() if token() else PathAllowlist())


def shared_allowlist() -> PathAllowlist:
    """The demo, what the app was started with, and what has been trained or imported from that."""
    roots = *started_with(), demo_project().slides.parent, demo_model_path(), _shared_workspace()
    return PathAllowlist(tuple(path.resolve() for path in roots))


def started_with() -> list[Path]:
    slides, models = named_path("TPMIL_SLIDES"), named_path("TPMIL_MODELS")
    if models and models.is_file():  # A run's checkpoint is read with the run's table of patients.
        models = run_of(checkpoint_of(model_path(models))) or models
    return [path for path in (slides, models) if path]


def _shared_workspace() -> Path:
    """Apart from the owner's own runs, and from those of visitors to other folders."""
    return data_dir() / "shared" / key_of(started_with())[:10]


def _those[T](holds: Callable[[T], bool], items: list[T]) -> list[T]:
    return list(compress(items, at_once(holds, items)))


def _with_contents(path: Path) -> list[Path]:
    return sorted(path.glob("*.*")) or [path]


_sheet = until_changed(8)(read_sheet)
_columns = until_changed(2)(read_columns)
_run = until_changed(4, _with_contents)(load_model)
_patterns = until_changed(8)(stored_patterns)
_evaluation = until_changed(32, _with_contents)(read_evaluation)


@until_changed(8)
def _listing(library: Library, project: Project, *watched: Path | None) -> Renewed[Listing]:
    return Renewed(partial(library._list, project))


@until_changed(4)
def _label_columns(*paths: Path) -> Columns:
    return label_columns(paths)


@until_changed(4)
def _labels(column: str, *paths: Path) -> Sheet:
    return read_sheet(paths, column)


@until_changed(8)
def _preview(
    request: TrainRequest, slide_ids: tuple[str, ...], unusable: tuple[str, ...], *paths: Path
) -> Preview:
    sheet = read_sheet(paths, request.label_column, request.classes, request.group_by)
    is_given = request.features != Path()
    folder, kind = (
        (request.features, "feature file") if is_given else (request.folder, "slide file")
    )
    return preview_run(sheet, slide_ids, folder, kind, request.options, unusable)


@until_changed(2)
def _clam_sizes(path: Path) -> tuple[int, int]:
    network = read_clam(path)
    return network.classifier.out_features, network.projector.in_features


@until_changed(256, lambda path: [checkpoint_of(path)])
def _model_summary(path: Path) -> ModelSummary:
    return ModelSummary.of(load_model(path))
