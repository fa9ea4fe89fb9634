"""HMAC-SHA256 under one key, for many short texts."""

from __future__ import annotations

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC


class Mac:
    __slots__ = ("_keyed",)

    def __init__(self, key: bytes) -> None:
        self._keyed = HMAC(key, SHA256())

    def hex(self, text: bytes) -> str:
        mac = self._keyed.copy()
        mac.update(text)
        return mac.finalize().hex()
