"""Putting the outcomes of a file's blocks together, so that each problem has its file and line."""

from dataclasses import dataclass, field

from phenorisk.fhir_adapter.documents import Outcome
from phenorisk.fhir_adapter.files import NOT_FHIR
from phenorisk.fhir_adapter.people import Notes
from phenorisk.fhir_adapter.problems import Skips


@dataclass
class Tally:
    notes: Notes
    skips: Skips
    resources: int = 0
    _file: str = ""
    _so_far: Outcome = field(default_factory=Outcome)

    def add(self, file: str, outcome: Outcome) -> None:
        if file != self._file:
            self.end_file()
            self._file = file
        so_far = self._so_far
        for line, complaint in outcome.problems:
            self._skip(so_far.lines + line, complaint, 1)
        if outcome.untyped and not so_far.untyped:
            so_far.first_untyped = so_far.lines + outcome.first_untyped
        so_far.untyped += outcome.untyped
        so_far.resources += outcome.resources
        so_far.lines += outcome.lines
        self.resources += outcome.resources

    def end_file(self) -> None:
        so_far, self._so_far = self._so_far, Outcome()
        if so_far.untyped and so_far.resources:
            self._skip(so_far.first_untyped, "has no resourceType", so_far.untyped)
        elif so_far.untyped:
            self.pass_over(NOT_FHIR)

    def pass_over(self, why: str) -> None:
        self.notes["files", why] += 1

    def _skip(self, line: int, complaint: str, records: int) -> None:
        self.notes["files", "unreadable record: skipped"] += records
        self.skips.add(f"{self._file}, line {line}: the record {complaint}.", records)
