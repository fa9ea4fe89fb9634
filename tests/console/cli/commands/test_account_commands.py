import os
import subprocess
import sys

import pyotp
import pytest

from tests.support.accounts import PASSWORD
from tests.support.console import cli

pytestmark = pytest.mark.slow

NEW = "a different passphrase"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("SEPTUM_USER", "ada")
    monkeypatch.setenv("SEPTUM_PASSWORD", PASSWORD)
    return folder.parent


@pytest.fixture
def recovery_key():
    return cli("init", "--json").json["recovery_key"]


@pytest.fixture
def by_token(recovery_key, monkeypatch):
    monkeypatch.setenv("SEPTUM_SESSION", cli("login").out.strip())
    monkeypatch.delenv("SEPTUM_PASSWORD")


def refused(outcome, status=1):
    assert (outcome.status, outcome.out) == (status, ""), outcome
    assert len(outcome.err.splitlines()) <= 2
    return outcome.err


def test_init_writes_settings_and_shows_the_recovery_key_once(project):
    assert "Recovery key" in cli("init").out
    assert (project / "septum.yaml").read_text().startswith("#")
    assert "already has an admin" in refused(cli("init", "--user", "eve"))
    assert [(user["name"], user["role"]) for user in cli("users", "list", "--json").json] == [("ada", "admin")]


async def test_init_keeps_the_ledger_and_settings_that_are_there(project, store):
    (project / "septum.yaml").write_text("# mine\n")
    assert cli("init", "--json").json["key_folder"] == str(store.key_folder.path)
    assert (project / "septum.yaml").read_text() == "# mine\n"


@pytest.mark.parametrize(("password", "says"), [("short", "12 or more"), ("", "Set SEPTUM_PASSWORD")])
def test_init_without_a_good_password_makes_nothing(project, monkeypatch, password, says):
    monkeypatch.setenv("SEPTUM_PASSWORD", password)
    assert says in refused(cli("init"))
    assert not (project / "septum.yaml").exists()


def test_a_key_is_made_used_listed_and_revoked(by_token, monkeypatch):
    terms = ["--tenant", "acme", "--application", "shop", "--scope", "execute,effects", "--grant", "crm=read"]
    key = cli("keys", "create", "--name", "ci", *terms, "--json").json
    assert (key["tenant"], key["scopes"], key["grants"]) == ("acme", ["execute", "effects"], {"crm": "read"})
    listing = cli("keys", "list").out
    assert key["id"] in listing
    assert key["token"] not in listing + cli("keys", "list", "--json").out
    assert "as in 90s, 15m, 2h or 30d" in refused(cli("keys", "create", "--name", "x", "--expires", "soon"), 2)
    assert "password itself" in refused(cli("login"))
    with monkeypatch.context() as agent:
        agent.setenv("SEPTUM_SESSION", key["token"])
        assert cli("users", "whoami", "--json").json["kind"] == "api"
        assert "API key cannot" in refused(cli("users", "add", "eve"))
    assert cli("keys", "revoke", "ci").status == 0
    monkeypatch.setenv("SEPTUM_SESSION", key["token"])
    assert "revoked" in refused(cli("users", "whoami"))


def test_a_user_is_added_takes_over_their_account_and_is_removed(by_token, monkeypatch):
    monkeypatch.setenv("SEPTUM_NEW_PASSWORD", PASSWORD)
    assert cli("users", "add", "bob", "--role", "viewer").status == 0
    with monkeypatch.context() as bob:
        for name, value in {"USER": "bob", "PASSWORD": PASSWORD, "NEW_PASSWORD": NEW}.items():
            bob.setenv(f"SEPTUM_{name}", value)
        assert cli("users", "passwd", "--json").json["recovery_key"]
    assert cli("users", "role", "bob", "operator").status == cli("users", "disable", "bob").status == 0
    bob = cli("users", "list", "--json").json[1]
    assert (bob["role"], bob["state"], bob["rekeying"]) == ("operator", "disabled", False)
    assert "--yes" in refused(cli("users", "remove", "bob"))
    assert cli("users", "remove", "bob", "--yes").status == 0
    assert "bob" not in cli("users", "list").out


def test_a_second_factor_is_enrolled_and_the_recovery_key_gets_past_it(recovery_key, monkeypatch):
    command = [os.path.join(os.path.dirname(sys.executable), "septum"), "users", "totp", "enable"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as enrolling:
        uri = next(line.strip() for line in enrolling.stderr if "otpauth://" in line)
        enrolling.communicate(pyotp.parse_uri(uri).now() + "\n")
    assert "SEPTUM_TOTP" in refused(cli("login"))
    monkeypatch.setenv("SEPTUM_RECOVERY_KEY", recovery_key)
    monkeypatch.setenv("SEPTUM_NEW_PASSWORD", NEW)
    assert cli("users", "recover", "ada", "--json").json["recovery_key"] != recovery_key
    assert "Wrong user name or password" in refused(cli("login"))
    monkeypatch.setenv("SEPTUM_PASSWORD", NEW)
    assert cli("login").status == 0


def test_a_backup_says_which_keys_it_needs_and_restores_after_rotations(by_token, tmp_path):
    made = cli("backup", tmp_path / "backup", "--json").json
    assert [os.path.basename(file) for file in made["needs"]] == ["service.key", "root.pub"]
    assert cli("keys", "rotate").status == 0
    assert cli("keys", "rotate-service", "--json").json["fingerprint"] != made["service_key"]
    assert "is whole" in cli("restore", "--check", made["path"]).out
    assert "--replace" in refused(cli("restore", made["path"]))
    assert "read-only" in refused(cli("restore", made["path"], "--replace", "--read-only"))
    assert "not a finished backup" in refused(cli("restore", tmp_path / "nothing"))
    assert "paused" in cli("restore", made["path"], "--home", tmp_path / "new").out
    assert cli("users", "whoami", "--json").json["user"] == "ada"
