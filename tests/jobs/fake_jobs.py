"""Jobs for trying the queue. A worker process must be able to import them."""

import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tpmil.errors import TPMILError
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
        while self.gate and not self.gate.exists():
            progress(Progress("Waiting at the gate", 1, 4))
            time.sleep(0.01)
