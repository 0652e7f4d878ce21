"""Synthetic sites in which the truth is known."""

from datetime import date, timedelta

import numpy as np

from phenorisk.scoring.validation.landmark import Outcomes
from phenorisk.scoring.validation.observations import Observations
from tests.population import CODE, Known, Person, omop_tables, write_knowledge, write_parquet
from tests.published import sql

START, END = date(2008, 1, 1), date(2024, 1, 1)
DAYS = (END - START).days
CKD, MARKER, LAB = CODE["N18.3"], CODE["M10.9"], CODE["2160-0"]
EVERYDAY = [Known("RxNorm", str(1000 + i), "drug_exposure") for i in range(120)]


def day(number):
    return START + timedelta(int(number))


def site(seed, people=3000, odds=1.0, mortality=1.0, care_spread=0.5):
    """Use of care drives both the number of codes and the rate of CKD, and triples after diagnosis.

    A third of people have the marker every year. It multiplies their rate of CKD by `odds`, and their
    rate of death after diagnosis by `mortality`. No other code says anything.
    """
    random = np.random.default_rng(seed)
    made = []
    for id_ in range(people):
        care, marked = random.lognormal(0, care_spread), odds != 1 and random.random() < 1 / 3
        diagnosed = 500 + random.exponential(365 / (0.015 * care * (odds if marked else 1)))
        dying = diagnosed + 1 + random.exponential(3000 / (mortality if marked else 1))
        death, leaving = min(dying, random.exponential(40_000)), random.exponential(40_000)
        end = min(death, leaving, DAYS - 1)
        days = list(random.uniform(0, end, random.poisson(2.5 * care * end / 365)))
        if diagnosed < end:
            days += list(random.uniform(diagnosed, end, random.poisson(5 * care * (end - diagnosed) / 365)))
        events = [
            (EVERYDAY[i], day(d)) for i, d in zip(random.integers(120, size=len(days)), days, strict=True)
        ]
        events += [(MARKER, day(d)) for d in range(0, int(end), 365) if marked]
        events += [(CKD, day(diagnosed))] if diagnosed < end else []
        sex, birth = ("male", "female")[id_ % 2], date(random.integers(1945, 1956), 6, 15)
        made.append(Person(id_, sex, birth, day(end) if death == end else None, [(START, day(end))], events))
    return made


def write_site(people, folder, marker_cosine=0.9, tables=None):
    """The arguments of a run on these people. A sixth of the everyday codes lie near CKD."""

    def at(cosine):
        return [cosine, (1 - cosine**2) ** 0.5]

    vectors = {
        ("RxNorm", known.code): at(0.3 - i / 200 if i < 20 else -0.1) for i, known in enumerate(EVERYDAY)
    }
    vectors |= {("Phecode", code): at(1) for code in ("585.3", "496", "185")}
    vectors |= {
        ("ICD10CM", "N18.3"): at(1),
        ("ICD10CM", "M10.9"): at(marker_cosine),
        ("LOINC", "2160-0"): at(0.1),
    }
    omop = write_parquet(omop_tables(people) | (tables or {}), folder / "omop")
    knowledge = write_knowledge(folder, vectors)
    return ["run", "--omop", omop, *knowledge, "--phenotype", "ckd", "--as-of", END]


def landmark(score, is_case, left=False, days=0, age=60, sex=0):
    """A landmark cohort, without a run."""
    left, days, age, sex, ones = (np.broadcast_to(part, len(score)) for part in (left, days, age, sex, 1))
    seen = Observations(score, ones, ones, age, sex, ones, ones, np.zeros((len(score), 0)))
    return Outcomes(ones, seen, is_case, left, days, ones.astype(float))


def figures(results="phenorisk.duckdb"):
    """The latest run's rows for CKD, by (metric, subgroup)."""
    rows = sql(
        "SELECT v.* FROM phenorisk_validation v JOIN phenorisk_run_scorecard l USING (run_id, phecode) "
        "WHERE l.is_current AND phecode = '585.3'",
        results,
    )
    found = {(row["metric"], row["subgroup"]): row for row in rows}
    assert len(found) == len(rows)
    return found


def attrition(results="phenorisk.duckdb"):
    return {step: row["n"] for (metric, step), row in figures(results).items() if metric == "attrition"}
