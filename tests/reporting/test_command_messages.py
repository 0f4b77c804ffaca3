"""How the command presents its help and its errors."""

import errno
import re
import signal
import sqlite3
from unittest.mock import Mock

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from vasculum import cli
from vasculum.errors import UsageError, VasculumError


@pytest.fixture
def run_failing_command(monkeypatch):
    """Return a function that runs `main` on a command that raises the given exception."""
    monkeypatch.setattr(signal, "signal", Mock())
    monkeypatch.delenv("VASCULUM_TRACEBACK", raising=False)

    def run_main(error):
        monkeypatch.setattr(cli, "app", Mock(side_effect=error))
        cli.main()

    return run_main


@pytest.mark.parametrize("command", get_command(cli.app).commands)
def test_help_shows_no_type_names(command):
    result = CliRunner().invoke(cli.app, [command, "--help"])
    assert "Show this message" in result.output
    assert re.findall(r"<[\w\[\] ]+>|\{[A-Z]+\}", result.output) == []


@pytest.mark.parametrize(
    ("error", "exit_status", "message"),
    [
        (UsageError("Invalid device."), 2, "Error: Invalid device."),
        (VasculumError("The cluster failed."), 1, "Error: The cluster failed."),
        (PermissionError(errno.EACCES, "Denied", "out/.1f.part"), 2, "Error: out: Denied."),
        (IsADirectoryError(errno.EISDIR, "Is a directory", "a.csv"), 2, "a.csv: Is a directory"),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "Free some disk space"),
        (MemoryError(), 1, "fewer --workers"),
        (sqlite3.DatabaseError("malformed\nrow"), 1, "stored file may be damaged"),
    ],
)
def test_error_gives_one_line(run_failing_command, capsys, error, exit_status, message):
    with pytest.raises(SystemExit) as exit_info:
        run_failing_command(error)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert exit_info.value.code == exit_status


def test_traceback_is_available_on_request(run_failing_command, monkeypatch):
    monkeypatch.setenv("VASCULUM_TRACEBACK", "1")
    with pytest.raises(KeyError):
        run_failing_command(KeyError("column"))
