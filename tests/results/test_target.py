import pytest

from phenorisk.errors import InputError
from phenorisk.results.target import results_target


def test_paths(tmp_path):
    for location in ("a.duckdb", "duckdb:///a.duckdb", f"duckdb:///{tmp_path}/a.duckdb"):
        assert results_target(location).location == tmp_path / "a.duckdb"


def test_a_target_shows_no_password():
    target = results_target("postgres://ann:hunter2@db/omop?password=hunter2", "risk")
    assert str(target) == repr(target) == "postgresql://ann:***@db/omop (schema risk)"


@pytest.mark.parametrize(
    "location", ["mysql://ann:hunter2@db/omop", "host=db password=hunter2", "out.csv", ""]
)
def test_other_places_are_refused(location):
    with pytest.raises(InputError, match="PostgreSQL URL") as refused:
        results_target(location)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize("schema", ["", "a\0b", "x" * 64])
def test_impossible_schema_names_are_refused(schema):
    with pytest.raises(InputError, match="schema"):
        results_target("a.duckdb", schema)
