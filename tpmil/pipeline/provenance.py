"""When, by what command and from which files a run or a validation was made."""

import hashlib
import platform
import shlex
from collections.abc import Iterable, Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tpmil.versions import __version__

_LIBRARIES = "torch", "timm", "numpy", "pandas", "scipy", "scikit-learn"


def provenance(command: str, options: Mapping[str, Any], files: Iterable[Path]) -> dict[str, Any]:
    """`files` are the small ones that decide the result, such as label sheets."""
    return {
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": command,
        "options": dict(options),
        "versions": {
            "tpmil": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
        "platform": platform.platform(),
        "sha256": {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files},
    }


def command_line(name: str, options: Mapping[str, Any], arguments: Iterable[Path] = ()) -> str:
    """The command that these options stand for, whether a shell or Python gave them."""
    words = ["tpmil", name, *map(str, arguments)]
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                words += [flag] if each is True else [flag, str(each)]
    return shlex.join(words)
