"""Watching the calls that would each be a round trip to network storage."""

import os
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from unittest.mock import patch

_CALLS = (
    *("os.stat", "os.lstat", "os.scandir", "os.listdir", "os.open", "os.pread"),
    *("io.open", "builtins.open", "sqlite3.connect"),
)


@contextmanager
def file_calls(folder, before):
    """Call `before(path)` ahead of each call on a path in `folder`, and each read of a slide."""

    def watched(call):
        def wrapper(*arguments, **options):
            path = arguments[0] if arguments else ""
            if call.__name__ == "pread" or str(path).startswith(os.fspath(folder)):
                before(path)
            return call(*arguments, **options)

        return wrapper

    with ExitStack() as patches:
        for name in _CALLS:
            patches.enter_context(patch(name, watched(resolve_name(name))))
        yield
