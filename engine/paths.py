"""Paths as people type them."""

from __future__ import annotations

import os
from pathlib import Path

from septum.stores.errors import ConfigError


def expanded(path: str | os.PathLike[str]) -> Path:
    """With a leading `~` or `~user` made into that home folder. A file whose own name starts so is left as it is."""
    if "\0" in (text := os.fspath(path)):
        raise ConfigError(f"{text!r} cannot be a path: it holds a NUL character.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        if os.path.lexists(first := Path(text).parts[0]):
            return Path(text)
        raise ConfigError(f"{text}: no home folder is known for {first}. A path in your own starts with ~/.") from None


def typed_path(text: str) -> Path:
    """From a form, where a paste may have brought spaces with it."""
    return expanded(text.strip())
