"""What the service and the export read: the published scorecards, and people's scores on them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any

from msgspec import Struct

from phenorisk.scoring.live import Contribution

Row = tuple[Any, ...]
BEFORE_EVERYONE = (-(2**63), "")

_LINKED = """
FROM phenorisk_run_scorecard l
JOIN phenorisk_run r ON r.run_id = l.run_id
JOIN phenorisk_scorecard c ON c.scorecard_id = l.scorecard_id
"""
# A promoted scorecard was validated by an earlier run than the one that applies it. The latest counts.
_VALIDATED = """
SELECT scorecard_id, metric, subgroup, value, ci_low FROM (
    SELECT v.*, rank() OVER (PARTITION BY v.scorecard_id ORDER BY r.run_number DESC) AS recency
    FROM phenorisk_validation v JOIN phenorisk_run r ON r.run_id = v.run_id WHERE v.metric IN ({})
) AS validated WHERE recency = 1
"""
_PUBLISHED = f"""
SELECT l.run_id, l.phecode, c.name, l.scorecard_id, c.verdict, r.method, r.as_of, r.published_at, h.value
{_LINKED}
LEFT JOIN ({_VALIDATED.format("'horizon_days'")}) AS h ON h.scorecard_id = l.scorecard_id
"""
CURRENT = f"{_PUBLISHED} WHERE l.is_current ORDER BY l.run_id, l.phecode"
OF_RUN = f"{_PUBLISHED} WHERE l.run_id = $1 AND r.status = 'published' ORDER BY l.phecode"
# It changes whenever `CURRENT` or `THRESHOLDS` would.
FINGERPRINT = f"""
SELECT md5(string_agg(l.run_id || l.scorecard_id || c.verdict, ' ' ORDER BY l.phecode)),
       (SELECT max(run_number) FROM phenorisk_run)
{_LINKED} WHERE l.is_current
"""
SETTINGS = """
SELECT run_id, settings FROM phenorisk_run
WHERE run_id IN (SELECT run_id FROM phenorisk_run_scorecard WHERE is_current)
"""
THRESHOLDS = f"""
{_VALIDATED.format("'ppv', 'threshold_percentile'")}
AND scorecard_id IN (SELECT scorecard_id FROM phenorisk_run_scorecard WHERE is_current)
"""

_SCORE = """
s.phecode, s.index_date, s.status, s.related_diagnosis, s.score, s.percentile, s.adjusted_percentile,
s.probability
"""
# People come back with no score too, since an id is ambiguous whether or not both people have one.
_OF_PATIENT = f"""
SELECT p.person_id, p.source_id, {_SCORE}
FROM phenorisk_person p
LEFT JOIN phenorisk_score s ON s.run_id = $1 AND s.person_id = p.person_id {{}}
WHERE p.run_id = $1 AND p.source_id = $2
"""
OF_PATIENT = _OF_PATIENT.format("")
OF_PATIENT_AND_PHENOTYPE = _OF_PATIENT.format("AND s.phecode = $3")
# An id that two people share names neither. As a join, PostgreSQL would read every person for each page.
_NAMED = f"""
SELECT s.person_id, (
    SELECT CASE WHEN count(*) = 1 THEN min(p.source_id) END
    FROM phenorisk_person p JOIN phenorisk_person o ON o.run_id = $1 AND o.source_id = p.source_id
    WHERE p.run_id = $1 AND p.person_id = s.person_id
) AS source_id, {_SCORE}
FROM (SELECT * FROM phenorisk_score WHERE run_id = $1 AND {{}}) AS s
ORDER BY s.person_id, s.phecode
"""
OF_PERSON = _NAMED.format("person_id = $2 AND phecode = $3")
PAGE = _NAMED.format("""
phecode = ANY($2) AND person_id >= $3 AND (person_id > $3 OR phecode > $4)
ORDER BY person_id, phecode LIMIT $5
""")
REASONS = """
SELECT r.person_id, r.phecode, r.vocabulary, r.code,
       (SELECT min(w.name) FROM phenorisk_weight w
        WHERE w.scorecard_id = l.scorecard_id AND w.vocabulary = r.vocabulary AND w.code = r.code) AS name,
       r.contribution
FROM phenorisk_reason r
JOIN phenorisk_run_scorecard l ON l.run_id = $1 AND l.phecode = r.phecode
WHERE r.run_id = $1 AND r.person_id = ANY($2) AND r.phecode = ANY($3)
ORDER BY r.contribution DESC, r.vocabulary, r.code
"""


@dataclass(frozen=True, eq=False)
class Published:
    """One phenotype in one run."""

    run_id: str
    phecode: str
    name: str
    scorecard_id: str
    verdict: str
    method: str
    as_of: date | None
    published_at: datetime
    horizon_days: float | None

    @cached_property
    def key(self) -> str:
        """A run's id and a phenotype's may be too long for a FHIR id, or hold other characters."""
        return hashlib.sha256(json.dumps([self.run_id, self.phecode]).encode()).hexdigest()[:16]


class Assessment(Struct, gc=False):
    """One person's standing on one phenotype. A live one has no person_id."""

    published: Published
    person_id: int | None
    source_id: str | None
    index_date: date
    status: str
    related_diagnosis: bool
    score: float
    percentile: float | None
    adjusted_percentile: float | None
    probability: float | None
    reasons: Sequence[Contribution] = ()
    unread_diagnoses: int = 0

    @property
    def id(self) -> str | None:
        return None if self.person_id is None else f"{self.published.key}-{self.person_id % 2**64:016x}"


def split_id(id_: str) -> tuple[str, int]:
    """The key and the person_id in what `Assessment.id` gave."""
    key, _, person = id_.partition("-")
    return key, int.from_bytes(bytes.fromhex(person), signed=True)


def assessments(rows: Iterable[Row], by_phecode: Mapping[str, Published]) -> list[Assessment]:
    """Of the rows of `OF_PATIENT` or `PAGE`, those of the given phenotypes."""
    return [Assessment(by_phecode[row[2]], row[0], row[1], *row[3:]) for row in rows if row[2] in by_phecode]


def add_reasons(found: Iterable[Assessment], rows: Iterable[Row]) -> None:
    reasons = defaultdict(list)
    for row in rows:
        reasons[row[:2]].append(row[2:])
    for one in found:
        one.reasons = reasons.get((one.person_id, one.published.phecode), ())


def reason_parameters(found: Sequence[Assessment]) -> tuple[object, ...]:
    """For `REASONS`. The assessments are of one run."""
    people, phecodes = {one.person_id for one in found}, {one.published.phecode for one in found}
    return found[0].published.run_id, list(people), list(phecodes)


def by_run(published: Iterable[Published]) -> dict[str, dict[str, Published]]:
    runs: dict[str, dict[str, Published]] = {}
    for one in published:
        runs.setdefault(one.run_id, {})[one.phecode] = one
    return runs
