import io

import pytest

from pymcts.cli.app import main


@pytest.fixture
def pymcts_cli(capsys, monkeypatch, tmp_path):
    """Runs a command in an empty folder. Returns its output, or its one line of complaint."""
    monkeypatch.chdir(tmp_path)

    def run(command, *words, typed="", status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert main([*command.split(), *words]) == status
        out, err = capsys.readouterr()
        if status == 0:
            assert err == ""
            return out
        assert err.startswith("pymcts: ")
        assert err.count("\n") == 1
        return err

    return run
