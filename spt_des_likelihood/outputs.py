"""Write results whole or not at all, and never over earlier ones."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from spt_des_likelihood.errors import InputError

#: The ending of what `replaced_file` leaves behind if it is killed.
UNFINISHED = ".unfinished"


def _refuse(destination: Path) -> NoReturn:
    raise InputError(f"{destination} already exists; choose another name, or remove it first")


@contextmanager
def new_folder(destination: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `destination` only once it is complete."""
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        _refuse(destination)
    draft = destination.resolve().with_name(f".spt-des-{uuid.uuid4().hex}")
    draft.mkdir(parents=True)
    try:
        yield draft
        if destination.exists():  # it may be someone's working directory, so it is not replaced
            for entry in draft.iterdir():
                entry.rename(destination / entry.name)
        else:
            draft.rename(destination)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def new_file(destination: Path) -> Iterator[Path]:
    """Yield a draft's path, with the same ending, that becomes `destination` once it is complete."""
    if destination.exists():
        _refuse(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".spt-des-{uuid.uuid4().hex}-{destination.name}")
    try:
        yield draft
        draft.rename(destination)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replaced_file(destination: Path) -> Iterator[Path]:
    """As `new_file`, for a file of our own that is renewed. A kill leaves the old one or the new."""
    draft = destination.with_suffix(UNFINISHED)
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file)
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)


def replace_text(destination: Path, text: str) -> None:
    with replaced_file(destination) as draft:
        draft.write_text(text)
