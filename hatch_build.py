"""Put OpenSeadragon into the package at build time, so that the app needs no CDN."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class OpenSeadragonHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if not (npm := shutil.which("npm")):
            raise RuntimeError(
                "Building TPMIL needs Node.js 26 or later. Install it, or use a wheel."
            )
        options = "--ignore-scripts", "--no-audit", "--no-fund"
        subprocess.run([npm, "ci", *options], cwd=root, check=True)
        source = root / "node_modules" / "openseadragon"
        vendor = root / "tpmil" / "ui" / "shared" / "vendor"
        vendor.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / "build" / "openseadragon" / "openseadragon.min.js", vendor)
        shutil.copy(source / "LICENSE.txt", vendor / "openseadragon.LICENSE.txt")
