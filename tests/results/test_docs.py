import re
from pathlib import Path

from phenorisk.results.tables import TABLES
from tests.results.runs import DAY, fetch, published

MANUAL = (Path(__file__).parents[2] / "docs" / "results.md").read_text()


def test_the_manuals_queries(target):
    published(target, "a")
    top, patient, reasons = (fetch(target, sql) for sql in re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL))
    assert [row[0] for row in top] == ["mrn-3", "mrn-2", "mrn-1"]
    assert patient == [("Name of 585.3", "scored", 200 / 3, DAY)]
    assert reasons == [("LOINC", "2160-0", 0.5), ("RxNorm", "4603", 0.25)]


def test_the_manual_lists_every_column():
    for table in TABLES.values():
        line = next(line for line in MANUAL.splitlines() if line.startswith(f"| `{table.name}`"))
        assert re.findall(r"`(\w+)`", line) == [table.name, *table.stored.names]
