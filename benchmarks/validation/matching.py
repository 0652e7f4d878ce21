"""1:4 matching on sex, year of birth and log count: beside R's MatchIt, and at scale. All data is synthetic.

python -m benchmarks.validation.matching peer     (needs Rscript and MatchIt)
python -m benchmarks.validation.matching scale
"""

import argparse
import resource
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from benchmarks.scoring import workload
from phenorisk.scoring.lookback import Window
from phenorisk.scoring.validation.cohort import eligible_cases, find_cohort
from phenorisk.scoring.validation.design import Design
from phenorisk.scoring.validation.diagnoses import Dates, Diagnoses
from phenorisk.scoring.validation.matched_sets import match_cases
from phenorisk.scoring.validation.matching import match, strata
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.phenotypes import Phenotypes
from phenorisk.vocabularies.terminology import Terminology

CASES_PER_PERSON = 100_000 / 4_570_000


def beside_matchit(people: int) -> None:
    """MatchIt knows no risk sets, so both get one fixed count for each person."""
    random, cases = np.random.default_rng(0), round(people * CASES_PER_PERSON)
    is_case = np.arange(people) < cases
    sex, year = random.integers(1, 3, people), random.normal(1965 - 15 * is_case, 15).astype(int)
    care = np.log(np.ceil(random.lognormal(3 + 0.5 * is_case, 0.9)))
    width = 0.2 * care.std()
    start = perf_counter()
    pairs = match(
        *np.split(strata(sex, year), [cases]),
        lambda case, control: np.abs(care[case] - care[cases + control]) / width,
        4,
        random,
        reuse=True,
    )
    ours = perf_counter() - start
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        pd.DataFrame({"case": is_case * 1, "sex": sex, "year": year, "care": care}).to_csv(
            file.name, index=False
        )
        command = ["Rscript", Path(__file__).with_name("matchit.R"), file.name, str(width)]
        theirs, made, apart = map(float, subprocess.check_output(command).split())
    assert abs(len(pairs.case) / made - 1) < 0.01, f"{len(pairs.case)} pairs, but MatchIt made {made}."
    print(
        f"{cases:,} cases among {people:,}: {ours:.3f} s, MatchIt {theirs:.1f} s, {theirs / ours:.0f}x. "
        f"Pairs: {len(pairs.case):,} and {made:,.0f}. "
        f"Calipers apart: {pairs.distance.mean():.3f} and {apart:.3f}."
    )


def with_risk_sets(data: workload.Workload) -> str:
    """As a run does it: each candidate's count is taken at the case's own index date."""
    design = Design(Window(5, 730), max_cases=round(data.snapshot.manifest.people * CASES_PER_PERSON))
    study = Study(
        data.snapshot, CodeIndex([], Terminology()), workload.AS_OF, design, {}, data.folder / "study"
    )
    start = perf_counter()
    people = study.people
    reading = perf_counter() - start
    random = np.random.default_rng(0)
    ill = random.choice(len(people.period_person), 2 * design.max_cases, replace=False)
    day = random.integers(people.period_start[ill], people.period_end[ill] + 1).astype(np.int32)
    own = Dates(people.period_person[ill], day)
    none = own[ill < 0]
    start = perf_counter()
    cohort = find_cohort(
        study, Phenotypes().find("ckd"), Diagnoses(own, none, none, none), study.held_out(None)
    )
    cases = eligible_cases(study, cohort)
    matched = match_cases(study, cohort, cases, 4)
    return (
        f"{len(cases.index):,} cases among {len(people):,}: {perf_counter() - start:.2f} s, "
        f"{len(matched.sets):,} matched, after {reading:.1f} s to read follow-up; peak "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB"
    )


def at_scale(people: int, events_each: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = workload.Workload(Path(folder))
        # Each step has a process of its own, so that the peak is the matching's.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            pool.submit(workload.write, data, people, events_each, 20_000, 0).result()
            print(pool.submit(with_risk_sets, data).result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["peer", "scale"])
    parser.add_argument("--people", type=int, nargs="+")
    parser.add_argument("--events-each", type=int, default=20)
    given = parser.parse_args()
    for people in given.people or ([45_700, 228_500] if given.which == "peer" else [457_000, 4_570_000]):
        beside_matchit(people) if given.which == "peer" else at_scale(people, given.events_each)


if __name__ == "__main__":
    main()
