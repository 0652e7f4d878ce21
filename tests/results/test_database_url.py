import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from phenorisk.errors import InputError
from phenorisk.tables.database_url import conninfo, is_postgres, parse_url, shown


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2", "postgresql+asyncpg"])
def test_every_spelling_is_postgres(scheme):
    url = parse_url(f"{scheme}://ann:p%40ss%20word@db:5433/omop?sslmode=require")
    assert is_postgres(url)
    assert conninfo_to_dict(conninfo(url)) == {
        "user": "ann", "password": "p@ss word", "host": "db", "port": "5433", "dbname": "omop",
        "sslmode": "require", "connect_timeout": "10",
    }  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:hunter2@db/omop",
        "postgresql://ann@db/omop?password=hunter2&sslpassword=hunter2",
        "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2",
    ],
)
def test_a_shown_url_has_no_password(text):
    assert "hunter2" not in shown(parse_url(text))


@pytest.mark.parametrize(
    "text", ["postgresql://ann:hunter2/omop", "ann:hunter2@db", "postgresql://ann:my@hunter2@db/omop"]
)
def test_a_malformed_url_is_refused_without_its_password(text):
    with pytest.raises(InputError) as refused:
        parse_url(text)
    assert "hunter2" not in str(refused.value)


def test_the_connection_string_reaches_a_server(postgres_url):
    with psycopg.connect(conninfo(parse_url(postgres_url))) as connection:
        assert postgres_url.endswith(connection.execute("SELECT current_database()").fetchone()[0])
