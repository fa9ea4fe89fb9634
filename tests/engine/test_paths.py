import subprocess
import sys
from pathlib import Path

import pytest

from septum.engine.errors import ConfigError
from septum.engine.paths import expanded, typed_path


def test_a_tilde_is_a_home_folder_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~$draft.md").touch()
    assert typed_path(" ~/notes ") == Path.home() / "notes"
    assert expanded("~$draft.md") == Path("~$draft.md")


@pytest.mark.parametrize(("text", "cause"), [("~no-such-user/x", "no home folder"), ("a\0b", "NUL")])
def test_what_can_be_no_path_is_refused_with_its_cause(text, cause):
    with pytest.raises(ConfigError, match=cause):
        expanded(text)


@pytest.mark.parametrize("command", ["claims list --home", "backup", "catalog list --tools"])
def test_a_command_says_so_in_one_line(tmp_path, command):
    arguments = [sys.executable, "-m", "septum", *command.split(), "~no-such-user/x"]
    finished = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    [said] = finished.stderr.splitlines()
    assert (finished.returncode, "no home folder is known for ~no-such-user" in said) == (2, True)
