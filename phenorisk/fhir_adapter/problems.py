"""Records that cannot be used. They stop the run, unless the settings allow that many to be skipped."""

import logging
from dataclasses import dataclass, field

from phenorisk.errors import InputError

logger = logging.getLogger(__name__)

SHOWN = 20


class Unreadable(Exception):
    """Its text completes "This record ...", and holds nothing from the record."""


def refuse_gaps(gaps: list[str], allowed: bool) -> None:
    """A gap is a sign that an unknown number of records is missing, which max_skipped cannot cover."""
    if not gaps:
        return
    listed = "\n".join(gaps[:SHOWN] + [f"And {len(gaps) - SHOWN:,} more."] * (len(gaps) > SHOWN))
    if not allowed:
        raise InputError(
            f"The source seems to be partial, so someone with a disease could be listed as undiagnosed.\n"
            f"{listed}\nComplete the source. If nothing is missing, remove the files named or set "
            "allow_partial."
        )
    logger.warning("The source seems to be partial, so it is scored only with allow_partial.\n%s", listed)


@dataclass
class Skips:
    allowed: int
    report_all: bool = False
    """Go on past the limit, to list every failure at the end."""
    count: int = 0
    messages: list[str] = field(default_factory=list)

    def add(self, message: str, records: int = 1) -> None:
        self.count += records
        if len(self.messages) < SHOWN:
            self.messages.append(message)
        if not self.report_all:
            self._enforce(self.messages[-1:])

    def close(self) -> None:
        self._enforce(self.messages)
        if self.count:
            logger.warning("Skipped %s FHIR records:\n%s", f"{self.count:,}", "\n".join(self.messages))

    def _enforce(self, messages: list[str]) -> None:
        if self.count > self.allowed:
            listed = "\n".join(messages)
            raise InputError(
                f"{listed}\nUnusable records: {self.count:,}{'' if self.report_all else ' so far'}. "
                f"max_skipped allows {self.allowed:,}, since a missing record may lower someone's score."
            )
