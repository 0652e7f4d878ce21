import re
from pathlib import Path

from phenorisk.results.tables import TABLES

MANUAL = (Path(__file__).parents[2] / "docs" / "results.md").read_text()


def test_the_manual_lists_every_column():
    for table in TABLES.values():
        line = next(line for line in MANUAL.splitlines() if line.startswith(f"| `{table.name}`"))
        assert re.findall(r"`(\w+)`", line) == [table.name, *table.stored.names]
