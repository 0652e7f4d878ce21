"""The score as docs/method.md states it: one person at a time, and sharing no code with the product."""

import math
from collections import Counter
from datetime import timedelta

from tests.population import CODES

# Each phenotype's own codes as published and as corrected, its exclusion range, and its sex.
PHENOTYPES = {
    "585.3": ({"N18.3", "N18.31", "585.9"}, {"N18.3", "N18.31", "585.9", "N18.2", "I12.9"}, (580, 591), None),
    "496": ({"J44.9", "J47.9"}, {"J44.9"}, (490, 499), None),
    "185": ({"C61"}, {"C61"}, None, "male"),
    "250.2": ({"E11.9"}, {"E11.9"}, (249, 251), None),
}
PROCEDURES = {
    feature for known in CODES if known.table == "procedure_occurrence" for feature in known.features
}


def is_related(phecode, known):
    if phecode == "185":
        return known.phecode in ("185", "600")
    low, high = PHENOTYPES[phecode][2]
    return bool(known.phecode) and low <= float(known.phecode) < high


def index_date(person, as_of):
    return as_of or max([day for _, day in person.events] or [*person.visits, person.birth]) + timedelta(1)


def in_window(person, t, years):
    try:
        start = t.replace(year=t.year - years)
    except ValueError:
        start = t.replace(year=t.year - years, day=28)
    return {known for known, day in person.events if start <= day < t}


def features_of(codes):
    return {feature for known in codes for feature in known.features}


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def status(person, t, own, recent):
    contacts = [day for day in [*person.visits, *(day for _, day in person.events)] if day < t]
    first_observed = min([start for start, _ in person.periods] or contacts or [t])
    if any(known.code in own and day < t for known, day in person.events):
        return "diagnosed"
    if (t - first_observed).days < 365 or not recent:
        return "insufficient_history"
    return "inactive" if (t - max(contacts)).days > 730 else "scored"


def share_below(value, values):
    return 100 * sum(other < value for other in values) / len(values)


def expected(people, vectors, as_of, method="standard", top_k=150, years=5):
    """Rows by (phecode, person_id), and weights by phecode. `as_of` None is last-record."""
    alive = [p for p in people if not as_of or (p.birth < as_of and not (p.death and p.death < as_of))]
    recent = {p.id: in_window(p, index_date(p, as_of), years) for p in alive}
    having = Counter(feature for codes in recent.values() for feature in features_of(codes))
    rows, all_weights = {}, {}
    for phecode, (published, corrected, _, sex) in PHENOTYPES.items():
        own = corrected if method == "standard" else published
        candidates = {feature for feature, count in having.items() if count >= len(alive) / 1000}
        candidates -= {f for f in candidates if f[1] in own} if method == "standard" else PROCEDURES
        cosines = {feature: cosine(vectors[feature], vectors["Phecode", phecode]) for feature in candidates}
        best = sorted((f for f in cosines if cosines[f] > 1e-9), key=lambda f: (-cosines[f], f))[:top_k]
        weights = all_weights[phecode] = {feature: cosines[feature] for feature in best}
        scored = {}
        for person in alive:
            if sex and person.sex not in (sex, None):
                continue
            t = index_date(person, as_of)
            row = rows[phecode, person.id] = {
                "index_date": t,
                "status": status(person, t, own, recent[person.id]),
                "related_diagnosis": any(day < t and is_related(phecode, k) for k, day in person.events),
                "score": math.fsum(weights.get(feature, 0) for feature in features_of(recent[person.id])),
                "percentile": None,
                "adjusted_percentile": None,
            }
            if row["status"] == "scored":
                age = t.year - person.birth.year - ((t.month, t.day) < (person.birth.month, person.birth.day))
                scored[person.id] = (row, person.sex, age // 10, len(recent[person.id]))
        rank(list(scored.values()))
    return rows, all_weights


def rank(scored):
    counts = [count for *_, count in scored]
    quintile = {count: 5 * sum(other < count for other in counts) // len(counts) for count in set(counts)}
    strata = {}
    for row, sex, band, count in scored:
        strata.setdefault((sex, band, quintile[count]), []).append(row)
    pool = [row for rows in strata.values() if len(rows) < 100 for row in rows]
    everyone = [row["score"] for row, *_ in scored]
    for rows in [pool, *(rows for rows in strata.values() if len(rows) >= 100)]:
        peers = [row["score"] for row in rows] if len(rows) >= 100 else everyone
        for row in rows:
            row["percentile"] = share_below(row["score"], everyone)
            row["adjusted_percentile"] = share_below(row["score"], peers)
