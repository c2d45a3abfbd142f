"""Conveniences that are remembered from one start to the next, such as recent folders."""

import json
import os
import threading
from typing import Any

from tpmil.errors import TPMILError
from tpmil.store import database

_RECENT = 30


class Settings:
    """Values are JSON. One that cannot be saved, as on a full disk, lasts as long as this does."""

    def __init__(self) -> None:
        self._unsaved: dict[str, str] = {}
        self._lock = threading.Lock()

    def get(self, name: str, default: Any = None) -> Any:
        rows = database.query("SELECT value FROM settings WHERE name = ?", name)
        text = self._unsaved.get(name) or (rows and rows[0]["value"])
        return json.loads(text) if text else default

    def set(self, name: str, value: object) -> None:
        text = json.dumps(value, default=os.fspath)
        try:
            database.write("REPLACE INTO settings VALUES (?, ?)", (name, text))
            self._unsaved.pop(name, None)
        except TPMILError:
            self._unsaved[name] = text

    def remember(self, name: str, *items: object) -> None:
        """Put items at the front of a list of recent ones."""
        new = json.loads(json.dumps(items, default=os.fspath))
        with self._lock:
            earlier = [item for item in self.get(name, []) if item not in new]
            self.set(name, [*new, *earlier[:_RECENT]])
