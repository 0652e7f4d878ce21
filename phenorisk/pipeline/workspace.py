"""Folders for patient data: open to their owner only, and never left behind for good.

A folder is in use while a process holds a lock in it, which the system releases if the process is killed,
or while its lease runs, which covers the waits between a scheduler's tasks. Each job sweeps away the rest.
"""

import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock

from phenorisk.errors import InputError

_PREFIX, _LEASE, _LOCKS = "phenorisk-work-", "lease", "*.holder"
_DISCARDED = ".discarded"
# A folder gets its lease a moment after it is made, and patient data only after that.
_SECONDS_TO_GET_A_LEASE = 3600
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def new_folder(parent: Path | None) -> Path:
    sweep(parent or Path(tempfile.gettempdir()))
    try:
        return Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)).resolve()
    except OSError as error:
        raise InputError(f"Cannot work in {parent}: {error.strerror}. Check work_dir.") from None


@contextmanager
def held(folder: Path, lease: timedelta = timedelta(0)) -> Iterator[Path]:
    """No sweep takes the folder during the block, or within `lease` of its start or end."""
    if not (folder.name.startswith(_PREFIX) and folder.is_dir()):
        raise InputError(
            f"The work folder {folder} is not there. Every worker must see the same work_dir, and a run "
            "that has ended or was abandoned must be started again from its first task."
        )
    try:
        with FileLock(folder / _LOCKS.replace("*", secrets.token_hex(8))):
            _renew(folder, lease)
            yield folder
            _renew(folder, lease)
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise InputError(
            f"There is no room to work in {folder.parent}: {os.strerror(error.errno)}. Free some, or set "
            "work_dir."
        ) from None


@contextmanager
def temporary(parent: Path | None) -> Iterator[Path]:
    folder = new_folder(parent)
    try:
        with held(folder):
            yield folder
    finally:
        remove(folder)


def remove(folder: Path) -> None:
    """It is renamed first, so nobody finds half of it, and a sweep can finish what a killed process began."""
    if not folder.name.startswith(_PREFIX):
        raise InputError(f"{folder} is not a work folder, so it is not removed.")
    discarded = folder.with_name(f"{_PREFIX}{secrets.token_hex(8)}{_DISCARDED}")
    with suppress(FileNotFoundError):
        folder.rename(discarded)
    shutil.rmtree(discarded, ignore_errors=True)


def sweep(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        # Another user's folder, one in use (Timeout), or one that another sweep has just taken.
        with suppress(OSError), ExitStack() as locks:
            if folder.is_symlink() or not _is_ours(folder) or not _has_lapsed(folder):
                continue
            for file in folder.glob(_LOCKS):
                locks.enter_context(FileLock(file, blocking=False))
            # Locking makes an empty folder anew if its owner has just removed it.
            if not (folder / _LEASE).exists() or _has_lapsed(folder):
                remove(folder)


def _is_ours(folder: Path) -> bool:
    return not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid()


def _renew(folder: Path, lease: timedelta) -> None:
    """The lease's end is the file's time, which changes in one step and takes no room on a full disk."""
    until = time.time() + lease.total_seconds()
    if not (folder / _LEASE).exists():
        (folder / _LEASE).touch()
    os.utime(folder / _LEASE, (until, until))


def _has_lapsed(folder: Path) -> bool:
    if folder.suffix == _DISCARDED:
        return True
    if (folder / _LEASE).exists():
        return (folder / _LEASE).stat().st_mtime <= time.time()
    return folder.stat().st_mtime + _SECONDS_TO_GET_A_LEASE < time.time()
