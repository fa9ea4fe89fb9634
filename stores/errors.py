"""The root of Septum's errors, and those that a store raises."""

from __future__ import annotations

from typing import Any


class Refused(Exception):
    """Septum did not do what was asked. `code` is stable; the message names the cause and the next step."""

    code = "refused"

    def __init__(self, message: str, *, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code
        self.details = details

    @property
    def message(self) -> str:
        return str(self)


class ConfigError(Refused):
    """A declaration, setting or command line is wrong, so trying again cannot help."""

    code = "bad_configuration"


class MissingExtra(ConfigError):
    """An optional dependency is not installed."""

    code = "missing_extra"

    @classmethod
    def named(cls, extra: str, purpose: str) -> MissingExtra:
        return cls(f'{purpose} needs the {extra} extra. In Septum\'s folder, run: pip install ".[{extra}]"')


class StoreError(Refused):
    """The store cannot be used."""

    code = "store_error"


class StoreUnavailable(StoreError):
    """The store is locked, full or out of reach. A commit that raises this may still have been applied."""

    code = "store_unavailable"


class StoreDamaged(StoreError):
    """The database, or one record in it, is not what was written."""

    code = "store_damaged"


class StoreTooNew(StoreError):
    """A later release wrote this store."""

    code = "store_too_new"


class KeyUnavailable(StoreError):
    """The store's service key is missing or wrong."""

    code = "service_key"


class ReadOnly(StoreError):
    """The store was opened for reading."""

    code = "read_only"

    def __init__(self, message: str = "Septum was started read-only, so it changes nothing.", **details: Any) -> None:
        super().__init__(message, **details)


class Conflict(StoreError):
    """A record was not at the version that a commit expected. Nothing was written."""

    code = "conflict"
