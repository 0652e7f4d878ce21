"""What a run was set to do, which look-ups and live scores must keep to."""

import msgspec

from phenorisk.fhir_adapter.references import plain_base


class Terms(msgspec.Struct, frozen=True):
    """Read from the settings that are stored with the run."""

    fhir: str | None = None
    fhir_base: str | None = None
    source_id_table: str | None = None
    source_id_column: str = "person_source_value"
    code_systems: dict[str, str] = {}
    min_age: int | None = None
    max_age: int | None = None
    include_cohort: list[int] = []
    exclude_cohort: list[int] = []

    @property
    def has_cohorts(self) -> bool:
        return bool(self.include_cohort or self.exclude_cohort)

    def has_ids_of(self, other: "Terms") -> bool:
        """Whether one source_id means one patient in both runs."""
        return self._kind_of_id == other._kind_of_id and not are_two_servers(self.fhir_base, other.fhir_base)

    @property
    def _kind_of_id(self) -> tuple[str, str] | None:
        return None if self.fhir else ((self.source_id_table or "").lower(), self.source_id_column.lower())


def are_two_servers(base: str | None, other: str | None) -> bool:
    return bool(base and other) and plain_base(base) != plain_base(other)
