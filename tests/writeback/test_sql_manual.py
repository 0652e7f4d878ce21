import re
from pathlib import Path

import pytest

from phenorisk.results import tables
from phenorisk.results.publish import publish
from phenorisk.results.target import results_target
from tests import site
from tests.population import Person
from tests.results.runs import DAY, batches, fetch, published, rows_of, run_of

QUERIES = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/sql.md").read_text(), re.DOTALL)
EARLIER = DAY.replace(month=1)


def test_the_queries_on_the_results(location):
    target = results_target(location.replace("results.duckdb", "phenorisk.duckdb"))
    evidence = batches(tables.VALIDATION, [("card 585.3", "585.3", "auc_gain", "all", 0.02, 0.01, 0.03, 99)])
    publish(
        target,
        run_of("a", EARLIER),
        rows_of(people=(3, 2), verdict="validated") | {"phenorisk_validation": evidence},
    )
    checks = [
        ("source", "unmapped: lab", "warn", False, 0.5, 0.05),
        ("source", "undated", "warn", True, 0, 0.01),
    ]
    publish(target, run_of("b"), rows_of() | {"phenorisk_check": batches(tables.CHECK, checks)})
    top, *others = (fetch(target, sql) for sql in QUERIES if "cdm." not in sql)
    assert [(row[0], row[-1]) for row in top] == [(f"mrn-{n}", "validated") for n in (3, 2, 1)]
    assert others == [
        [("Name of 585.3", "scored", 200 / 3, "validated", DAY)],
        [("LOINC", "2160-0", 0.5), ("RxNorm", "4603", 0.25)],
        [(EARLIER, "scored", 0), (DAY, "scored", 200 / 3)],
        [("585.3", "scored", 3)],
        [("585.3", "auc_gain", 0.02, 0.01, 0.03)],
        [("published", "unmapped: lab", "warn", 0.5, 0.05)],
        [("585.3", DAY, False)],
    ]


@pytest.mark.parametrize(
    ("load", "renumbered", "person_id"), [(site.load, 0, 20), (site.load_renumbered, 20, 1)]
)
def test_the_queries_that_join_the_cdm(postgres_url, load, renumbered, person_id):
    target = results_target(postgres_url)
    published(target, "a", people=range(1, 21))
    load([Person(number) for number in range(1, 21)], postgres_url)
    assert [fetch(target, sql) for sql in QUERIES if "cdm." in sql] == [
        [(renumbered,)],
        [(person_id, 1950, 95)],
    ]
