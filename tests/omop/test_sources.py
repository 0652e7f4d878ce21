"""One population gives the same scores from every kind of source, however its files were saved."""

import gzip
import re
import shutil
import zipfile

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import population, published
from tests.population import AS_OF

PEOPLE = population.random_people(7, 150)
TABLES = population.omop_tables(PEOPLE)


@pytest.fixture
def scores_from(cli, tmp_path):
    options = population.write_knowledge(tmp_path, population.random_vectors(7))
    options += ["--phenotype", "ckd", "--phenotype", "185", "--as-of", AS_OF, "--no-validate"]

    def scores(source, results="phenorisk.duckdb"):
        done = cli("run", "--omop", source, *options)
        assert done.code == 0, done.err
        return published.current(results)

    return scores


_clean = {}


@pytest.fixture
def clean(scores_from, tmp_path):
    if not _clean:
        _clean.update(scores_from(population.write_parquet(TABLES, tmp_path / "clean")))
        (tmp_path / "phenorisk.duckdb").unlink()
    assert len(_clean) > 150
    return _clean


def test_postgres_is_read_and_gets_the_results(scores_from, clean, postgres_url):
    assert scores_from(population.write_postgres(TABLES, postgres_url), postgres_url) == clean
    stored = published.sql("SELECT settings FROM phenorisk_run", postgres_url)[0]["settings"]
    assert "127.0.0.1" in stored and psycopg.conninfo.conninfo_to_dict(postgres_url)["password"] not in stored


def test_postgres_with_views_other_types_and_a_reading_role(scores_from, clean, postgres_url):
    population.write_postgres({name: t for name, t in TABLES.items() if name != "concept"}, postgres_url)
    population.write_postgres({"concept": TABLES["concept"]}, postgres_url, "vocab")
    role = postgres_url.rpartition("/")[2]
    with psycopg.connect(postgres_url) as connection:
        connection.execute(f"""
            ALTER DATABASE {role} SET timezone = 'Asia/Tokyo'; SET timezone = 'Asia/Tokyo';
            ALTER TABLE cdm.condition_occurrence ALTER person_id TYPE numeric(19),
                ALTER condition_start_date TYPE timestamptz, ALTER condition_source_value TYPE char(20);
            ALTER TABLE cdm.person RENAME TO patients; CREATE VIEW cdm."PERSON" AS TABLE cdm.patients;
            ALTER TABLE cdm.death RENAME person_id TO "Person_ID";
            CREATE ROLE {role} LOGIN PASSWORD 'p@ss'; CREATE SCHEMA results AUTHORIZATION {role};
            GRANT USAGE ON SCHEMA cdm, vocab TO {role};
            GRANT SELECT ON ALL TABLES IN SCHEMA cdm, vocab TO {role}
        """)
    url = re.sub(r".*@", f"postgres://{role}:p%40ss@", postgres_url)
    assert scores_from(url, url) == clean


def test_postgres_is_read_in_one_consistent_view(postgres_url, tmp_path):
    from phenorisk.omop_adapter.options import OmopOptions
    from phenorisk.omop_adapter.reader import open_cdm

    population.write_postgres(TABLES, postgres_url)
    with open_cdm(postgres_url, OmopOptions(), tmp_path) as cdm:
        cdm.read_all("person", {"person_id": "id"}, [])
        with psycopg.connect(postgres_url) as other:
            other.execute("DELETE FROM cdm.death")
        assert len(cdm.read_all("death", {"person_id": "id"}, [])) == len(TABLES["death"]) > 0


def test_duckdb_is_only_read(scores_from, clean, tmp_path):
    file = population.write_duckdb(TABLES, tmp_path / "o'mop.duckdb")
    before = file.read_bytes()
    assert scores_from(file) == clean
    assert file.read_bytes() == before


def test_gzipped_duckdb_with_a_header_stored_as_a_row(scores_from, clean, tmp_path):
    rows = [{"column0": "PERSON_ID", "column1": "DEATH_DATE"}]
    rows += [{"column0": str(p.id), "column1": str(p.death)} for p in PEOPLE if p.death]
    file = population.write_duckdb(TABLES | {"death": pa.Table.from_pylist(rows)}, tmp_path / "omop.duckdb")
    (tmp_path / "omop.duckdb.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    assert scores_from(tmp_path / "omop.duckdb.gz") == clean


def test_any_other_sqlalchemy_url(scores_from, clean, tmp_path):
    assert scores_from(population.write_sqlite(TABLES, tmp_path / "omop.sqlite")) == clean


def test_parquet_parts_in_a_zip_from_a_mac(scores_from, clean, tmp_path):
    for name, table in TABLES.items():
        (tmp_path / "export" / name.upper()).mkdir(parents=True)
        for part, rows in enumerate([table[:5], table[5:]]):
            pq.write_table(rows, tmp_path / "export" / name.upper() / f"part-{part}.snappy.parquet")
    (tmp_path / "folder").mkdir()
    archive = shutil.make_archive(tmp_path / "folder" / "omop", "zip", tmp_path, "export")
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("__MACOSX/export/PERSON/._part-0.snappy.parquet", b"\0\5")
    assert scores_from(archive) == scores_from(tmp_path / "folder") == clean


def test_cdm_6_keeps_deaths_in_person(scores_from, clean, tmp_path):
    deaths = pa.array([person.death for person in PEOPLE]).cast(pa.timestamp("us"))
    tables = TABLES | {"person": TABLES["person"].append_column("death_datetime", deaths)}
    del tables["death"]
    assert scores_from(population.write_parquet(tables, tmp_path / "omop")) == clean


def dates(spelling):
    months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]

    def spell(found):
        year, month, day = map(int, found.groups())
        return spelling.format(y=year, m=month, d=day, name=months[month - 1])

    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", spell, text)


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED_AS = {
    "plain": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t").replace('"', ""),
    "quoted tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";"),
    "pipes": lambda text: text.replace(",", "|"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 3),
    "title": lambda text: 'OMOP "export, January\n\n' + text,
    "empty rows": lambda text: (
        text.replace("\n", "\n\n,,\n \n", 2) + "," * text.partition("\n")[0].count(",")
    ),
    "header again": lambda text: text + text.partition("\n")[0],
    "upper case": header(str.upper),
    "words": header(lambda line: line.replace("_", " ").title()),
    "SQL in names": header(lambda line: re.sub(r"(\w+_date)", r"date(\1,'unixepoch')", line)),
    "ids as floats": lambda text: text.replace(",0,", ",0.0,"),
    "NA": lambda text: text.replace(",0,", ",NA,"),
    "short dates": dates("{y}-{m}-{d}"),
    "compact dates": dates("{y}{m:02}{d:02}"),
    "zoned times": dates("{y}-{m:02}-{d:02}T23:30:00.000-08:00"),
    "US dates": dates("{m}/{d}/{y} 12:00:00 AM"),
    "European dates": dates("{d:02}.{m:02}.{y}"),
    "Oracle dates": dates("{d:02}-{name}-{y}"),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_csv_as_people_save_it(scores_from, clean, tmp_path, saved_as):
    folder = population.write_csv(TABLES, tmp_path / "omop")
    for file in list(folder.iterdir()):
        content = SAVED_AS[saved_as](file.read_text()).encode()
        file.unlink()
        if file.stem == "death":
            (folder / "DEATH.CSV.gz").write_bytes(gzip.compress(content))
        else:
            file.write_bytes(content)
    assert scores_from(folder) == clean


def test_two_cdms_in_one_database_need_a_setting(scores_from, clean, cli, tmp_path, monkeypatch):
    file = population.write_duckdb(TABLES, tmp_path / "omop.duckdb")
    with duckdb.connect(file) as connection:
        connection.execute(
            'CREATE SCHEMA old; CREATE SCHEMA "new one"; CREATE TABLE old.person AS FROM person'
        )
        for name in TABLES:
            connection.execute(f'CREATE TABLE "new one".{name} AS FROM {name}; DROP TABLE main.{name}')
    refused = cli("inspect", "--omop", file)
    assert refused.code == 2 and "new one, old. Set cdm_schema" in refused.err
    monkeypatch.setenv("PHENORISK_CDM_SCHEMA", "New One")
    assert scores_from(file) == clean


@pytest.mark.parametrize("name", ["cdm.death.csv", "death_20240101.csv", "Death (1).csv", "linked"])
def test_a_table_is_found_under_the_names_that_exports_give_it(scores_from, clean, tmp_path, name):
    folder = population.write_csv(TABLES, tmp_path / "omop")
    if name == "linked":
        (tmp_path / "elsewhere").mkdir()
        (folder / "death").symlink_to(tmp_path / "elsewhere")
        name = "death/0000.csv"
    (folder / "death.csv").rename(folder / name)
    assert scores_from(folder) == clean
