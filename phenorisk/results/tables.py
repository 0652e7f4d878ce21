"""Each results table, declared once. The DDL of both databases is derived from these schemas."""

from dataclasses import dataclass

import pyarrow as pa

NOT_VALIDATED = "not_validated"

_TEXT, _FLOAT = pa.string(), pa.float64()


def _required(**types: pa.DataType) -> list[pa.Field]:
    return [pa.field(name, type_, nullable=False) for name, type_ in types.items()]


def _nullable(**types: pa.DataType) -> list[pa.Field]:
    return [pa.field(name, type_) for name, type_ in types.items()]


_PERSON_PHENOTYPE = _required(person_id=pa.int64(), phecode=_TEXT)
_SCORECARD_PHENOTYPE = _required(scorecard_id=_TEXT, phecode=_TEXT)
_INTERVAL = _nullable(ci_low=_FLOAT, ci_high=_FLOAT)

# What a run hands to `publish`, which adds the run_id.
SCORE = pa.schema(
    _PERSON_PHENOTYPE
    + _required(index_date=pa.date32(), status=_TEXT, related_diagnosis=pa.bool_(), score=_FLOAT)
    + _nullable(percentile=_FLOAT, adjusted_percentile=_FLOAT, probability=_FLOAT)
)
REASON = pa.schema(_PERSON_PHENOTYPE + _required(vocabulary=_TEXT, code=_TEXT, contribution=_FLOAT))
RELATED = pa.schema(_PERSON_PHENOTYPE + _required(vocabulary=_TEXT, code=_TEXT) + _nullable(name=_TEXT))
PERSON = pa.schema(
    _required(person_id=pa.int64())
    + _nullable(source_id=_TEXT, last_contact=pa.date32(), deceased=pa.bool_())
)
SCORECARD = pa.schema(
    _SCORECARD_PHENOTYPE
    + _required(name=_TEXT, format_version=pa.int32(), content=pa.binary(), verdict=_TEXT)
)
WEIGHT = pa.schema(
    _SCORECARD_PHENOTYPE
    + _required(vocabulary=_TEXT, code=_TEXT)
    + _nullable(name=_TEXT)
    + _required(weight=_FLOAT, timing=_TEXT)
)
VALIDATION = pa.schema(
    _SCORECARD_PHENOTYPE
    + _required(metric=_TEXT, subgroup=_TEXT)
    + _nullable(value=_FLOAT)
    + _INTERVAL
    + _nullable(n=pa.int64())
)
SURVIVAL = pa.schema(
    _required(phecode=_TEXT, quartile=pa.int32(), day=pa.int32())
    + _nullable(survival=_FLOAT)
    + _INTERVAL
    + _nullable(at_risk=pa.int64())
)
MATCH = pa.schema(
    _required(phecode=_TEXT, matched_set=pa.int32(), role=_TEXT, person_id=pa.int64(), index_date=pa.date32())
)
CHECK = pa.schema(
    _required(stage=_TEXT, name=_TEXT, severity=_TEXT, passed=pa.bool_())
    + _nullable(observed=_FLOAT, threshold=_FLOAT)
)
TERMINOLOGY = pa.schema(_required(embeddings_checksum=_TEXT, content=_TEXT))
PROFILE = pa.schema(_required(name=_TEXT, subject=_TEXT, value=_FLOAT, basis=_TEXT))

# What `publish` writes by itself.
_RUN = pa.schema(
    _required(run_number=pa.int64())
    + _nullable(as_of=pa.date32())
    + _required(method=_TEXT, status=_TEXT, published_at=pa.timestamp("us", "UTC"))
    + _required(embeddings_checksum=_TEXT, settings=_TEXT, version=_TEXT)
    + _nullable(measurement_schema=_TEXT)
    + _required(predates_reload=pa.bool_())
)
_CONCEPT = pa.schema(_required(concept_id=pa.int32(), phecode=_TEXT, concept_name=_TEXT))
_COHORT = pa.schema(_required(phecode=_TEXT, role=_TEXT, cohort_definition_id=pa.int32()))
_RUN_SCORECARD = pa.schema(
    _SCORECARD_PHENOTYPE + _required(people=pa.int64(), is_current=pa.bool_(), promoted=pa.bool_())
)


@dataclass(frozen=True)
class Table:
    """`unique` and `indexes` of a partitioned table hold within each run."""

    name: str
    given: pa.Schema
    per_run: bool = True
    partitioned: bool = False
    unique: str | None = None
    indexes: tuple[str, ...] = ()

    @property
    def stored(self) -> pa.Schema:
        return self.given.insert(0, *_required(run_id=_TEXT)) if self.per_run else self.given


TABLES = {
    table.name: table
    for table in (
        Table("phenorisk_schema", pa.schema(_required(version=pa.int32())), per_run=False),
        Table("phenorisk_run", _RUN, unique="run_id"),
        Table("phenorisk_run_scorecard", _RUN_SCORECARD, unique="phecode, run_id"),
        Table("phenorisk_scorecard", SCORECARD, per_run=False, unique="scorecard_id"),
        Table("phenorisk_weight", WEIGHT, per_run=False, indexes=("scorecard_id",)),
        Table("phenorisk_person", PERSON, partitioned=True, unique="person_id", indexes=("source_id",)),
        Table(
            "phenorisk_score",
            SCORE,
            partitioned=True,
            unique="person_id, phecode",
            indexes=("phecode, score",),
        ),
        Table("phenorisk_reason", REASON, partitioned=True, indexes=("person_id, phecode",)),
        Table("phenorisk_related", RELATED, partitioned=True, indexes=("person_id, phecode",)),
        Table("phenorisk_validation", VALIDATION, indexes=("run_id, phecode",)),
        Table("phenorisk_survival", SURVIVAL, indexes=("run_id, phecode",)),
        Table("phenorisk_match", MATCH, indexes=("run_id, phecode",)),
        Table("phenorisk_cohort", _COHORT),
        Table("phenorisk_terminology", TERMINOLOGY),
        Table("phenorisk_check", CHECK, indexes=("run_id",)),
        Table("phenorisk_profile", PROFILE),
        Table("phenorisk_concept", _CONCEPT, per_run=False, unique="phecode"),
    )
}
