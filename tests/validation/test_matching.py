"""The matcher and its counts, against slow versions that are plainly right."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phenorisk.pipeline.extract import extract
from phenorisk.pipeline.settings import Settings
from phenorisk.records.layout import day_of
from phenorisk.scoring.lookback import Window, look_back
from phenorisk.scoring.validation.code_counts import CodeCounts
from phenorisk.scoring.validation.matching import match, strata
from tests.population import AS_OF, omop_tables, random_people, write_parquet


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(0, 120), st.integers(1, 5), st.booleans())
def test_among_few_controls_each_case_gets_the_nearest(seed, cases, controls, ratio, reuse):
    random = np.random.default_rng(seed)
    sex, year = random.integers(3, size=cases + controls), random.integers(1950, 1960, cases + controls)
    apart = random.uniform(0, 2, (cases, controls))
    groups = np.split(strata(sex, year), [cases])
    pairs = match(*groups, lambda case, control: apart[case, control], ratio, random, reuse=reuse)
    for case in range(cases):
        fits = [
            c
            for c in np.argsort(apart[case])
            if apart[case, c] <= 1 and sex[cases + c] == sex[case] and abs(year[cases + c] - year[case]) <= 2
        ]
        if not reuse:
            nearer = (pairs.case != case) & (pairs.distance <= apart[case, pairs.control])
            fits = [c for c in fits if c not in pairs.control[nearer]]
        assert pairs.control[pairs.case == case].tolist() == fits[:ratio]
    assert reuse or len(set(pairs.control)) == len(pairs.control)


def test_a_case_that_is_hard_to_match_searches_on():
    same = strata(np.ones(10_001), np.full(10_001, 1950))
    found = match(
        same[:1], same[1:], lambda _, c: np.where(c == 77, 0.5, 9), 4, np.random.default_rng(0), reuse=True
    )
    assert found.control.tolist() == [77]


@pytest.mark.parametrize("years", [1, 5])
def test_counts_on_any_date_are_the_look_backs(tmp_path, years):
    omop = write_parquet(omop_tables(random_people(years, 500)), tmp_path / "omop")
    snapshot = extract(Settings(omop=omop, shard_size=200), tmp_path)
    counts, shards = CodeCounts(tmp_path, years, 200), list(map(snapshot.shard, snapshot.shards))
    for number, shard in enumerate(shards):
        counts.write(number, shard, snapshot.identities)
    for when in (AS_OF, date(2024, 3, 1), date(2024, 2, 28), date(2023, 3, 1), date(2020, 2, 29)):
        seen = [look_back(shard, snapshot.identities, when, Window(years, 730)) for shard in shards]
        person = np.concatenate([one.row + 200 * number for number, one in enumerate(seen)])[::-1]
        expected = np.concatenate([one.code_count for one in seen])[::-1]
        assert expected.max() > 2
        assert counts.at(person, np.full(len(person), day_of(when), np.int32)).tolist() == expected.tolist()
