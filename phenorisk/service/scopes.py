"""Who is calling, and what their SMART scopes let them see."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from phenorisk.service.responses import Refusal

READ, SEARCH = "r", "s"
EVERYTHING = frozenset((READ, SEARCH))
# A scope narrowed by `?parameter=` does not match, and so grants nothing.
_SCOPE = re.compile(r"(patient|user|system)/(?:RiskAssessment|\*)\.(read|\*|c?r?u?d?s?)")


@dataclass(frozen=True)
class Caller:
    name: str
    """For the audit log."""
    on_everyone: frozenset[str] = frozenset()
    on_patient: frozenset[str] = frozenset()
    patient: str | None = None

    def confined_to(self, action: str) -> str | None:
        """The one patient whom the caller may see, or None for everyone."""
        if action in self.on_everyone:
            return None
        if action in self.on_patient and self.patient:
            return self.patient
        raise Refusal(403, "The token needs a scope like patient/RiskAssessment.rs, with its patient claim.")

    def require(self, action: str, patient: str) -> None:
        if self.confined_to(action) not in (None, patient):
            raise Refusal(403, "The token is for another patient.")


def smart_caller(claims: Mapping[str, Any]) -> Caller:
    written = claims.get("scope") or claims.get("scp") or ""
    scopes = written if isinstance(written, list) else str(written).split()
    on_everyone: set[str] = set()
    on_patient: set[str] = set()
    for context, actions in (found.groups() for scope in scopes if (found := _SCOPE.fullmatch(str(scope)))):
        granted = EVERYTHING if actions in ("read", "*") else actions
        (on_patient if context == "patient" else on_everyone).update(granted)
    patient = claims.get("patient")
    return Caller(
        caller_name(claims),
        frozenset(on_everyone),
        frozenset(on_patient),
        patient.removeprefix("Patient/") if isinstance(patient, str) else None,
    )


def caller_name(claims: Mapping[str, Any]) -> str:
    parts = (f"{name}={claims[name]}" for name in ("iss", "sub", "client_id", "azp") if name in claims)
    return " ".join(parts).encode(errors="backslashreplace").decode()
