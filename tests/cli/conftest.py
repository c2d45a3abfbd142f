from dataclasses import dataclass

import pytest

from tpmil.cli.main import main


@dataclass(frozen=True)
class Outcome:
    status: int
    said: str
    complaints: list[str]


@pytest.fixture
def tpmil(capsys):
    """Run a command. Any error that would show as a traceback fails the test."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(word) for word in words])
        printed = capsys.readouterr()
        return Outcome(end.value.code, printed.out, printed.err.splitlines())

    return run
