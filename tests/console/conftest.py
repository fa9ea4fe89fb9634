import pytest

from tests.support.accounts import PASSWORD
from tests.support.traffic import Shop
from tests.support.waiting import PATIENCE


@pytest.fixture
def shop(engine):
    return Shop(engine)


@pytest.fixture
def logged_in(admin, monkeypatch):
    monkeypatch.setenv("SEPTUM_USER", admin.user)
    monkeypatch.setenv("SEPTUM_PASSWORD", PASSWORD)


@pytest.fixture(autouse=True)
def patient_keys(monkeypatch):
    """However busy the machine is, a key waits for the one before it."""
    for name in ("SHORT_HOLD", "LONG_HOLD"):
        monkeypatch.setattr(f"septum.console.turns.{name}", PATIENCE)
