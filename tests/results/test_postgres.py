import secrets
import traceback

import psycopg
import pytest

from phenorisk.errors import InputError
from phenorisk.results.publish import publish
from phenorisk.results.read import query
from phenorisk.results.target import check_target, results_target
from phenorisk.tables.database_url import parse_url
from tests.results.runs import current_runs, published, rows_of, run_of


@pytest.fixture
def target(postgres_url):
    return results_target(postgres_url)


@pytest.fixture
def admin(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


def signed_in(url, user, password):
    return results_target(parse_url(url).set(username=user, password=password).render_as_string(False))


def new_role(admin, url):
    name = f"role_{secrets.token_hex(4)}"
    admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'hunter2'")
    return name, signed_in(url, name, "hunter2")


def test_the_least_rights_to_write_and_to_read(admin, postgres_url):
    admin.execute(f"REVOKE TEMPORARY ON DATABASE {admin.info.dbname} FROM PUBLIC")
    (owner, writer), (analyst, reader) = new_role(admin, postgres_url), new_role(admin, postgres_url)
    with pytest.raises(InputError, match="may not create it"):
        check_target(writer)
    admin.execute(f"CREATE SCHEMA results AUTHORIZATION {owner}")
    check_target(writer)
    published(writer, "a")
    with pytest.raises(InputError, match="permission denied"):
        current_runs(reader)
    with pytest.raises(InputError, match="lacks CREATE or USAGE"):
        check_target(reader)
    admin.execute(f"GRANT ALL ON SCHEMA results TO {analyst}")
    admin.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA results TO {analyst}")
    published(writer, "b")
    assert current_runs(reader) == {"585.3": "b"}
    with pytest.raises(InputError, match="belong to another role"):
        check_target(reader)


def test_a_wrong_password_is_not_repeated(postgres_url):
    with pytest.raises(InputError, match="password authentication failed") as refused:
        check_target(signed_in(postgres_url, "postgres", secrets.token_hex(2) + "hunter" + "2"))
    assert "hunter2" not in "".join(traceback.format_exception(refused.value))


def test_a_read_only_connection_is_found_early(admin, target):
    admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_read_only = on")
    with pytest.raises(InputError, match="read-only"):
        check_target(target)


def test_a_long_reader_does_not_block_a_run(admin, postgres_url):
    impatient = results_target(f"{postgres_url}?options=-c%20lock_timeout%3D2000")
    published(impatient, "a")
    sql = "SELECT DISTINCT run_id, source_id FROM results.phenorisk_current WHERE person_id = 1"
    with admin.transaction():
        admin.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        before = admin.execute(sql).fetchall()
        published(impatient, "b", site="new")
        assert admin.execute(sql).fetchall() == before == [("a", "mrn-1")]
    assert admin.execute(sql).fetchall() == [("b", "new-1")]


def test_a_copy_error_quotes_no_row(target):
    with pytest.raises(InputError, match="a value was refused") as refused:
        published(target, "a", site="private\0")
    assert "private" not in str(refused.value)


def test_a_dropped_connection_leaves_earlier_results(admin, target):
    published(target, "a")
    rows = rows_of()

    def scores():
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_progress_copy")
        yield from rows["phenorisk_score"]

    with pytest.raises(InputError, match="Cannot use the results"):
        publish(target, run_of("b"), rows | {"phenorisk_score": scores()})
    assert current_runs(target) == {"585.3": "a"}


def rows_read(plan):
    own = (plan["Actual Rows"] + (plan.get("Rows Removed by Filter") or 0)) * plan["Actual Loops"]
    return (own if "Relation Name" in plan else 0) + sum(map(rows_read, plan.get("Plans") or []))


def test_look_ups_through_the_view_read_few_rows(target):
    for run_id in "abc":
        published(target, run_id, phecodes=("585.3", "496"), people=range(15_000))
    look_ups = {
        "person_id = 77": (2, 100),
        "source_id = 'mrn-77'": (2, 100),
        "phecode = '496' AND status = 'scored' ORDER BY score DESC LIMIT 100": (100, 2000),
    }
    for condition, (rows, most) in look_ups.items():
        sql = f"EXPLAIN (ANALYZE, FORMAT json) SELECT * FROM phenorisk_current WHERE {condition}"
        plan = query(target, sql)[0][0].as_py()[0]["Plan"]
        assert plan["Actual Rows"] == rows
        assert rows_read(plan) < most, condition
