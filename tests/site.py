"""A synthetic site that is large enough for the gates to stop a run, and that can be reloaded."""

import shutil
from dataclasses import replace
from pathlib import Path

import psycopg

from tests import population
from tests.population import AS_OF

PEOPLE = population.random_people(6, 900)
# Every code is near every phenotype, so that each has a weight.
VECTORS = {code: [1, number / 50] for number, code in enumerate(population.random_vectors(0))}


def settings_file(folder=Path(), *lines, **changed):
    """Writes the vectors and a phenorisk.toml that names them. A value of None leaves a setting out."""
    folder = folder.resolve()
    (folder / "work").mkdir(exist_ok=True)
    population.write_knowledge(folder, VECTORS)
    settings = {
        "omop": str(folder / "omop"),
        "embeddings": str(folder / "vectors.parquet"),
        "crosswalk": [str(folder / "crosswalk.tsv")],
        "work_dir": str(folder / "work"),
        "as_of": str(AS_OF),
        "phenotype": ["585.3"],
        "shard_size": 300,
        "no_validate": "true",
    } | changed
    written = [f"{name} = {value!r}" for name, value in settings.items() if value is not None]
    (folder / "phenorisk.toml").write_text("\n".join([*written, *lines]))
    return folder / "phenorisk.toml"


def load(people=PEOPLE, to="omop", **changes):
    """Replaces the CDM, in a folder or in PostgreSQL. `changes` are functions of a table, or new tables."""
    tables = population.omop_tables(people)
    tables |= {name: how(tables[name]) if callable(how) else how for name, how in changes.items()}
    if "://" not in str(to):
        shutil.rmtree(to, ignore_errors=True)
        return population.write_parquet(tables, Path(to))
    with psycopg.connect(to) as connection:
        connection.execute("DROP SCHEMA IF EXISTS cdm CASCADE")
    return population.write_postgres(tables, to)


def half(table):
    return table.slice(0, len(table) // 2)


def load_renumbered(people=PEOPLE, to="omop", **changes):
    """Everyone keeps their medical record number, and takes the next person's person_id."""
    moved = [
        replace(person, id=other.id) for person, other in zip(people, [*people[1:], people[0]], strict=True)
    ]
    numbers = population.omop_tables(people)["person"]["person_source_value"]
    return load(
        moved, to, person=lambda table: table.set_column(5, "person_source_value", numbers), **changes
    )
