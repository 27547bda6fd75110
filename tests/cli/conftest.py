from typing import NamedTuple

import pytest

from widemargin._cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs ``widemargin`` in this process and in an empty folder. It must succeed unless ``fails``."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert bool(status) == fails, outcome
        return outcome

    return run
