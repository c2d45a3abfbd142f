"""Going through many slides, where one that fails does not stop the others."""

from collections.abc import Generator, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from tpmil.cli.console import complain, progress_bar, say
from tpmil.cli.work import Earlier, Work, attempt
from tpmil.errors import TPMILError
from tpmil.features.catalogue import canonical
from tpmil.features.recipe import DEFAULT_RECIPE, Recipe
from tpmil.slides.finding import clashes, slide_id
from tpmil.workspace.progress import Progress, Watch
from tpmil.workspace.results import Summary


def recipe_from(
    encoder: str | None, mpp: float | None, patch_size: int | None, input_size: int | None
) -> Recipe:
    given = Recipe(canonical(encoder) if encoder else None, mpp, patch_size, input_size)
    return given.filled_from(DEFAULT_RECIPE)


def each_input(
    paths: Sequence[Path], work: Work, scheduler: str | None = None
) -> list[tuple[str, Summary]]:
    """Do `work` on each file, print how it went, and return the summaries with their slide IDs.

    With the address of a `scheduler`, its workers do it. The summaries keep the order of `paths`.
    """
    paths = [path.absolute() for path in paths]  # A worker has a working folder of its own.
    summaries = {}
    with progress_bar() as bar:
        whole, step = bar.add_task("Slides", total=len(paths)), bar.add_task("", total=None)

        def watch(progress: Progress) -> None:
            total = progress.total or 1
            bar.update(step, description=progress.stage, completed=progress.done, total=total)

        with closing(_outcomes(paths, work, scheduler, watch)) as outcomes:
            for path, summary in outcomes:
                _tell(slide_id(path), summary)
                summaries[path] = summary
                bar.advance(whole)
                bar.reset(step)
    return [(slide_id(path), summaries[path]) for path in paths]


def _outcomes(
    paths: list[Path], work: Work, scheduler: str | None, watch: Watch
) -> Generator[tuple[Path, Summary], None, None]:
    twins = {path: group for group in clashes(paths).values() for path in group}
    for path, group in twins.items():
        message = (
            f"{' and '.join(map(str, group))} have the same ID, so one's results would overwrite "
            "the other's. Rename one."
        )
        yield path, Summary("failed", message=message)
    paths = [path for path in paths if path not in twins]
    if scheduler is None:
        say(work.prepare(watch))
        yield from ((path, attempt(work, path, watch)) for path in paths)
    elif find_spec("distributed"):
        from tpmil.cli.cluster import spread

        yield from spread(paths, work, scheduler, watch)
    else:
        raise TPMILError("--scheduler needs Dask. Install it with: pip install distributed")


def _tell(name: str, summary: Summary) -> None:
    if summary.status == "failed":
        complain(summary.message)
        return
    verdict = summary.status.replace("_", " ")
    if summary.prediction:
        verdict = f"{summary.prediction} ({summary.probabilities[summary.prediction]:.3f})"
    if isinstance(summary, Earlier):
        verdict += ", finished earlier"
    say(f"{name}: {verdict}. {summary.message}".rstrip())
