"""The audit log: a line of JSON for each request that needs credentials, allowed or not."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from phenorisk.errors import InputError
from phenorisk.service.scopes import Caller


@dataclass
class Access:
    """What a request touches, filled in as it is handled."""

    caller: Caller = field(default=Caller(""))
    patients: list[str] = field(default_factory=list)
    """Those asked for or returned."""
    user: str | None = None
    """Whom a CDS client says that it acts for."""
    forwarded_for: str | None = None
    """The X-Forwarded-For header, which only a proxy that sets it makes true."""


class AuditLog:
    """The file is opened for each line, so it can be rotated at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self.check()

    def check(self) -> None:
        self._append(b"")

    def record(self, access: Access, action: str, status: int, client: str | None) -> None:
        line = {
            "time": datetime.now(UTC),
            "caller": access.caller.name or None,
            "user": access.user,
            "client": client,
            "forwarded_for": access.forwarded_for,
            "action": action,
            "status": status,
            "patients": list(dict.fromkeys(access.patients)),
        }
        self._append(msgspec.json.encode(line) + b"\n")

    def _append(self, line: bytes) -> None:
        try:
            file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                while line:
                    line = line[os.write(file, line) :]
            finally:
                os.close(file)
        except OSError as error:
            raise InputError(f"Cannot write the audit log {self._path}: {error.strerror}.") from None
