"""Going through many slides, where one that fails does not stop the others."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tpmil.cli.console import complain, progress_bar, say
from tpmil.errors import NoTissue, TPMILError, sentence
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
    paths: Sequence[Path], work: Callable[[Path, Watch], Summary]
) -> list[tuple[str, Summary]]:
    """Do `work` on each file, print how it went, and return the summaries with their slide IDs."""
    twins = {path: group for group in clashes(paths).values() for path in group}
    summaries = []
    with progress_bar() as bar:
        whole, step = bar.add_task("Slides", total=len(paths)), bar.add_task("", total=None)

        def watch(progress: Progress) -> None:
            total = progress.total or 1
            bar.update(step, description=progress.stage, completed=progress.done, total=total)

        for path in paths:
            try:
                if path in twins:
                    raise TPMILError(
                        f"{' and '.join(map(str, twins[path]))} have the same ID, so one's results "
                        "would overwrite the other's. Rename one."
                    )
                summary = work(path, watch)
            except NoTissue as error:
                summary = Summary("no_tissue", message=str(error))
            except (TPMILError, OSError) as error:
                summary = Summary("failed", message=sentence(error))
            except Exception as error:  # Such as a lack of memory, which must not cost the batch.
                summary = Summary("failed", message=f"{path.name} failed with {error!r}.")
            _tell(slide_id(path), summary)
            summaries.append((slide_id(path), summary))
            bar.advance(whole)
            bar.reset(step)
    return summaries


def _tell(name: str, summary: Summary) -> None:
    if summary.status == "failed":
        complain(summary.message)
        return
    verdict = summary.status.replace("_", " ")
    if summary.prediction:
        verdict = f"{summary.prediction} ({summary.probabilities[summary.prediction]:.3f})"
    say(f"{name}: {verdict}. {summary.message}".rstrip())
