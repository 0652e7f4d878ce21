import pytest

from phenorisk.results.target import results_target


@pytest.fixture(params=["duckdb", "postgres"])
def location(request, tmp_path):
    # This file name makes `results.x` ambiguous in DuckDB.
    return (
        str(tmp_path / "results.duckdb")
        if request.param == "duckdb"
        else request.getfixturevalue("postgres_url")
    )


@pytest.fixture
def target(location):
    return results_target(location)
