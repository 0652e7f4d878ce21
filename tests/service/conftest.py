from types import SimpleNamespace

import pytest

from tests import population
from tests.fhir import twin
from tests.service.serving import declare_validated, publish_small, run_site, serving


@pytest.fixture(params=["duckdb", "postgres"])
def location(request, tmp_path):
    return tmp_path / "r.duckdb" if request.param == "duckdb" else request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return publish_small(tmp_path_factory.mktemp("small") / "small.duckdb")


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """An OMOP site's run, and the same people's records as FHIR."""
    folder = tmp_path_factory.mktemp("site")
    people = twin.with_fhir_periods(population.random_people(0, 2500, oldest=58))
    omop = population.write_parquet(population.omop_tables(people), folder / "omop")
    results = run_site(folder, {"omop": omop})
    declare_validated(results, "585.3", {0: 0.3})
    return SimpleNamespace(
        folder=folder, results=results, people=people, records=twin.records(people[:100], 0)
    )


@pytest.fixture(scope="session")
def client(site):
    with serving(site.results, site.folder, max_body_mb=2) as client:
        yield client
