"""Jobs for trying the queue. A worker process must be able to import them."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tpmil.errors import DeviceError, TPMILError
from tpmil.progress import Progress


@dataclass(frozen=True)
class FakeJob:
    """Logs its key, then crashes, hangs, fails, or waits for the file `gate`, as its fields say."""

    key: str
    log: Path
    gate: Path | None = None

    def run(self, progress):
        with self.log.open("a") as log:
            log.write(f"{self.key} ")
        if self.key == "crash":
            os._exit(1)
        if self.key == "hang":
            threading.Event().wait(300)
        if self.key == "fail":
            raise TPMILError("It cannot be done.")
        # The process that first meets this job is spoilt for good, as by a CUDA error.
        if self.key == "spoil" and self.log.read_text().split().count("spoil") == 1:
            os.environ["SPOILT"] = "yes"
        if self.key == "no gpu" or "SPOILT" in os.environ:
            raise DeviceError("The GPU failed.")
        while self.gate and not self.gate.exists():
            progress(Progress("Waiting at the gate", 1, 4))
            time.sleep(0.01)


class Sequel(FakeJob):
    pass


@dataclass(frozen=True)
class GpuJob:
    """Encodes a patch. On its first try, an index out of range leaves CUDA unusable before that."""

    weights: Path
    log: Path
    key: str = "gpu"

    def run(self, progress):
        # Not at the top, or every fake job's worker would take seconds to start.
        import numpy as np
        import torch

        from tpmil.features.encoder import Encoder

        encoder, first = Encoder(weights=self.weights), not self.log.exists()
        with self.log.open("a") as log:
            log.write(f"{os.getpid()} ")
        if first:
            torch.zeros(1, device="cuda")[torch.tensor([9], device="cuda")]
        encoder(np.zeros((1, 256, 256, 3), np.uint8))
