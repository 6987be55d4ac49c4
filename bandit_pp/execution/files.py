"""Write a file so that a failure at any moment leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from bandit_pp.errors import InputError


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of ``path`` once the block succeeds."""
    target = Path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}. Give a file name in a folder that exists.")
    draft = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
