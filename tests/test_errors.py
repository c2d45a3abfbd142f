import ast
import re
from pathlib import Path

import tpmil

# What the app runs.
LAYERS = (
    *("analysis", "cohort", "evaluation", "export", "features", "jobs", "render", "slides"),
    *("store", "training", "ui"),
)


def test_errors_that_the_app_can_show_name_options_only_in_their_hints():
    paths = (p for layer in LAYERS for p in (Path(tpmil.__file__).parent / layer).rglob("*.py"))
    messages = [
        ast.unparse(node.exc.args[0])
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call) and node.exc.args
    ]
    assert messages
    assert [text for text in messages if re.search(r"--[a-z]", text)] == []
