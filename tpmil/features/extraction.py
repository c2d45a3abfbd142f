"""From a slide to its bag."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tpmil import versions
from tpmil.errors import TPMILError, UnreadableRegion
from tpmil.features.bag import Bag
from tpmil.features.devices import core_count
from tpmil.features.encoder import Encoder, Patches
from tpmil.features.int8_calibration import SAMPLE, fit_int8
from tpmil.features.patches import patches_of
from tpmil.features.precision import least_precise
from tpmil.progress import Progress, ProgressCallback, ignore_progress
from tpmil.slides.grid import PatchGrid
from tpmil.slides.identity import content_key, last_modified, place_key
from tpmil.slides.slide import Slide

Encoded = tuple[list[int], Tensor | None, int]
"""The patches that could be read, their features, and how many were tried."""

# Each holds a large batch in memory, so a machine with a GPU and a hundred cores uses no more.
_MOST_READERS = 16
_SORTED_AT_ONCE = 64


class Extraction:
    """`earlier` holds patches of this slide that need not be encoded again."""

    def __init__(
        self,
        slide: Slide,
        encoder: Encoder,
        earlier: Bag | None = None,
        grid: PatchGrid | None = None,
    ) -> None:
        self._slide, self._encoder = slide, encoder
        # Noted first, so that a slide that is replaced meanwhile does not inherit these features.
        self._origin = content_key(slide.path), place_key(slide.path), last_modified(slide.path)
        self.grid = patches_of(slide, encoder.recipe).grid if grid is None else grid
        self._done = np.zeros(len(self.grid), bool)
        # Kept in order of arrival, so that those so far are one block, which needs no copying.
        self._features: Tensor | None = None
        self._rows = np.empty(len(self.grid), np.intp)
        self.encoded = self._lost = 0
        self._network: Callable[[Patches], Tensor] = encoder
        self._precision = encoder.precision
        if earlier and earlier.grid:
            self._keep(self.grid.rows_of(earlier.grid).tolist(), earlier.features)
            self._precision = least_precise(self._precision, earlier.precision)

    def run(
        self,
        progress: ProgressCallback = ignore_progress,
        evenly: bool = False,
        sample: int | None = None,
    ) -> Bag:
        """Encode the patches that are still missing, of all or of the grid's `sample`.

        It goes row by row, so that neighbours share their decoded tiles. Going `evenly` decodes
        some twice, but makes the bag so far a fair sample of the whole slide. `progress` is called
        after each batch.
        """
        # Two slides that shared the encoder would end together, and then both leave it idle.
        with self._encoder.turn:
            self._encode_missing(progress, evenly, self.grid.sample(sample))
        return self.bag()

    def _encode_missing(
        self, progress: ProgressCallback, evenly: bool, wanted: NDArray[np.intp]
    ) -> None:
        spread, size = self.grid.coarse_to_fine(), self._encoder.batch_size
        order = spread[np.isin(spread, wanted)] if evenly else wanted
        # Each core reads and encodes batches of its own. That overlaps reading with encoding, and
        # no core waits for another between layers as it does when they share one batch.
        workers, threads = core_count(), torch.get_num_threads()
        if self._encoder.device.type != "cpu":
            workers = min(workers, _MOST_READERS)
        pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,))
        running: deque[Future[Encoded]] = deque()
        try:
            if self._encoder.may_quantise and len(order) > SAMPLE:
                self._try_int8(spread[:SAMPLE], pool)
            order = order[~self._done[order]]
            tried = len(wanted) - len(order)
            batches = deque(order[start : start + size] for start in range(0, len(order), size))
            while batches or running:
                while batches and len(running) < 2 * workers:
                    running.append(pool.submit(self._encode, batches.popleft()))
                read, features, count = running.popleft().result()
                if features is not None:
                    self._keep(read, features)
                self._lost += count - len(read)
                tried += count
                progress(Progress("Analysing", tried, len(wanted)))
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def bag(self) -> Bag:
        """The patches encoded so far, in the grid's order. It spoils any bag given before."""
        features, rows = self.so_far().features, self._rows[: self.encoded]
        order = torch.from_numpy(rows.argsort())
        for columns in features.split(_SORTED_AT_ONCE, 1):
            columns.copy_(columns[order])
        rows.sort()
        return self.so_far()

    def so_far(self) -> Bag:
        """The patches encoded so far, in any order, at no cost in time or memory."""
        if self._features is None or not self.encoded:
            raise TPMILError(f"No patch of {self._slide.path.name} can be read. Copy it again.")
        return Bag(
            self._slide.id,
            self._features[: self.encoded],
            self.grid[self._rows[: self.encoded]],
            self._encoder.recipe,
            self._lost,
            self._precision,
            self._slide.synthetic,
            *self._origin,
            encoding_version=versions.ENCODING,
            scan_x=self._slide.bounds.x,
            scan_y=self._slide.bounds.y,
        )

    def _try_int8(self, sample: NDArray[np.intp], pool: Executor) -> None:
        read, patches = self._read(sample)
        if len(patches) < SAMPLE * 3 // 4:  # Too few to fit and to check on.
            return
        features, fitted = fit_int8(self._encoder, patches, pool)
        self._keep(read, features)
        if fitted:
            self._network, self._precision = fitted, "int8"

    def _encode(self, batch: NDArray[np.intp]) -> Encoded:
        read, patches = self._read(batch)
        return read, self._network(patches) if read else None, len(batch)

    def _read(self, batch: NDArray[np.intp]) -> tuple[list[int], Patches]:
        side = self._encoder.patch_size
        patches = np.empty((len(batch), side, side, 3), np.uint8)
        read: list[int] = []
        for index in batch.tolist():
            with suppress(UnreadableRegion):  # Counted as lost, and reported with the result.
                patches[len(read)] = self._slide.read(self.grid.box(index), (side, side))
                read.append(index)
        return read, patches[: len(read)]

    def _keep(self, indices: list[int], features: Tensor) -> None:
        if self._features is None:
            self._features = torch.empty(len(self.grid), features.shape[1])
        rows = np.array(indices)
        # A row of −1 is where another version found tissue, and this one finds none.
        new = np.flatnonzero((rows >= 0) & ~self._done[rows])
        place = slice(self.encoded, self.encoded + len(new))
        torch.index_select(features, 0, torch.from_numpy(new), out=self._features[place])
        self._rows[place], self._done[rows[new]] = rows[new], True
        self.encoded = place.stop
