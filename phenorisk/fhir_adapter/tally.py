"""Putting the outcomes of a file's blocks together, so that each problem and gap has its file."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from phenorisk.fhir_adapter.documents import NO_ERROR, NOT_READ, REPORTED_ERROR, Outcome
from phenorisk.fhir_adapter.files import is_meant_for_records
from phenorisk.fhir_adapter.people import Notes
from phenorisk.fhir_adapter.problems import Skips
from phenorisk.fhir_adapter.references import NO_NAME
from phenorisk.fhir_adapter.resources import RECORD_TYPES, Manifest


@dataclass
class Tally:
    notes: Notes
    skips: Skips
    resources: int = 0
    _manifests: list[tuple[str, Manifest]] = field(default_factory=list)
    _gaps: list[str] = field(default_factory=list)
    _pages: list[tuple[str, int, int, bool]] = field(default_factory=list)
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
        so_far.errors += outcome.errors
        so_far.problems += outcome.problems[:1]
        self.resources += outcome.resources
        self._manifests += [(file, manifest) for manifest in outcome.manifests]
        self._pages += [(file, *page) for page in outcome.pages]

    def end_file(self) -> None:
        so_far, self._so_far = self._so_far, Outcome()
        if so_far.untyped and so_far.resources:
            self._skip(so_far.first_untyped, "has no resourceType", so_far.untyped)
        elif self._file and not (so_far.resources or so_far.problems):
            self.pass_over(self._file, not so_far.untyped)
        if so_far.errors:
            self._gaps.append(f"{self._file} holds an error from the server.")

    def pass_over(self, file: str, is_empty: bool) -> None:
        self.notes["files", f"{'empty' if is_empty else 'not FHIR'}: passed over"] += 1
        if is_meant_for_records(file, is_empty):
            self._gaps.append(f"{file} {'is empty' if is_empty else 'holds no FHIR resources'}.")

    def gaps(self) -> list[str]:
        """After the last file: each sign that records are missing."""
        return list(dict.fromkeys([*self._gaps, *self._missing_pages(), *self._missing_files()]))

    def _missing_pages(self) -> Iterator[str]:
        present = {own for _, own, _, _ in self._pages} | {NO_NAME}
        reached = {onward for _, _, onward, _ in self._pages} - {NO_NAME}
        for file, own, onward, follows in self._pages:
            if onward not in present:
                yield f"{file} has a next page that is not in the source."
            elif follows and own not in reached:
                yield f"{file} has a previous page that is not in the source."

    def _missing_files(self) -> Iterator[str]:
        held = self.resources - sum(count for (_, rule), count in self.notes.items() if rule == NOT_READ)
        for file, manifest in self._manifests:
            counted = sum(one.count or 0 for one in manifest.output or () if one.type in RECORD_TYPES)
            if held < counted:
                yield f"{file} counts {counted:,} resources, and the source has {held:,}."
            if (manifest.error or manifest.outcome) and not self.notes[NO_ERROR] + self.notes[REPORTED_ERROR]:
                yield f"{file} lists error files that are not in the source."

    def _skip(self, line: int, complaint: str, records: int) -> None:
        self.notes["files", "unreadable record: skipped"] += records
        self.skips.add(f"{self._file}, line {line}: the record {complaint}.", records)
