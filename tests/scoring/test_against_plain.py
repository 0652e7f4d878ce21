import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import phenorisk
from tests import population, published
from tests.population import AS_OF, CODE, PHECODES, Person
from tests.scoring import plain


def run(people, vectors, **options):
    folder = Path(tempfile.mkdtemp(dir="."))
    _, embeddings, _, crosswalk = population.write_knowledge(folder, vectors)
    results = folder / "scores.duckdb"
    omop = population.write_parquet(population.omop_tables(people), folder / "omop")
    given = {"omop": omop, "results": results, "embeddings": embeddings, "crosswalk": [crosswalk]}
    phenorisk.run(phenorisk.load_settings(phenotype=PHECODES, no_validate=True, **given, **options))
    return results


def assert_same(results, rows, weights):
    found = published.current(results)
    assert found.keys() == rows.keys()
    for key, row in rows.items():
        assert found[key] == {
            name: pytest.approx(value, abs=1e-6) if isinstance(value, float) else value
            for name, value in row.items()
        }, key
    stored = published.sql("SELECT phecode, vocabulary, code, weight FROM phenorisk_weight", results)
    assert {(w["phecode"], w["vocabulary"], w["code"]): w["weight"] for w in stored} == pytest.approx(
        {(phecode, *code): weight for phecode in weights for code, weight in weights[phecode].items()},
        abs=1e-7,
    )


@settings(max_examples=15)
@example(seed=1, people=2500, last_record=False, method="standard", top_k=150, years=5, shard_size=700)
@given(
    seed=st.integers(0, 10**6),
    people=st.integers(40, 300),
    last_record=st.booleans(),
    method=st.sampled_from(["standard", "paper"]),
    top_k=st.sampled_from([1, 5, 150]),
    years=st.sampled_from([1, 4, 5]),
    shard_size=st.sampled_from([13, 20_000]),
)
def test_scores_equal_the_plain_implementation(seed, people, last_record, method, top_k, years, shard_size):
    everyone, vectors = population.random_people(seed, people, oldest=62), population.random_vectors(seed)
    as_of = "last-record" if last_record else AS_OF
    results = run(
        everyone,
        vectors,
        as_of=as_of,
        method=method,
        top_k=top_k,
        lookback_years=years,
        shard_size=shard_size,
    )
    rows, weights = plain.expected(everyone, vectors, None if last_record else AS_OF, method, top_k, years)
    assert_same(results, rows, weights)
    if people > 1000:
        assert {row["status"] for row in rows.values()} == {
            "scored",
            "diagnosed",
            "inactive",
            "insufficient_history",
        }
        assert any(row["percentile"] != row["adjusted_percentile"] for row in rows.values())


@pytest.mark.parametrize(("people", "is_feature"), [(1000, True), (1001, False)])
def test_a_feature_needs_one_person_in_a_thousand(people, is_feature):
    day = AS_OF.replace(year=2023, day=1)
    everyone = [Person(id_, events=[(CODE["I10"], day)]) for id_ in range(people)]
    everyone[0].events.append((CODE["M10.9"], day))
    vectors = dict.fromkeys(population.random_vectors(0), (1.0, 1.0))
    results = run(everyone, vectors, as_of=AS_OF)
    assert published.current(results)["585.3", 0]["score"] == (2 if is_feature else 1)


def test_reasons_are_the_five_heaviest_features_of_the_top_decile():
    everyone, vectors = population.random_people(3, 600), population.random_vectors(3)
    results = run(everyone, vectors, as_of=AS_OF, shard_size=250)
    rows, weights = plain.expected(everyone, vectors, AS_OF)
    by_id = {person.id: person for person in everyone}
    wanted = set()
    for (phecode, id_), row in rows.items():
        if (row["percentile"] or 0) >= 90:
            held = plain.features_of(plain.in_window(by_id[id_], AS_OF, 5)) & weights[phecode].keys()
            wanted |= {(phecode, id_, *code) for code in sorted(held, key=weights[phecode].get)[-5:]}
    stored = published.sql("SELECT phecode, person_id, vocabulary, code FROM phenorisk_reason", results)
    assert len(wanted) > 100
    assert sorted(tuple(row.values()) for row in stored) == sorted(wanted)
