"""Stores a run's rows, all or nothing, and makes them current."""

import logging
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, dataclass, fields
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from phenorisk.errors import InputError
from phenorisk.results.cohorts import add_cohorts
from phenorisk.results.current import choose_current
from phenorisk.results.layout import Session, prepare_results
from phenorisk.results.promotion import promote_run
from phenorisk.results.tables import NOT_VALIDATED, TABLES, Table
from phenorisk.results.target import Target, writing

log = logging.getLogger(__name__)

# Four of DuckDB's row groups: it writes whole groups straight to the file.
_CHUNK_ROWS = 4 * 122_880
_SCORECARD, _WEIGHT, _SCORE = "phenorisk_scorecard", "phenorisk_weight", "phenorisk_score"
_DERIVED = (
    "phenorisk_schema",
    "phenorisk_run",
    "phenorisk_run_scorecard",
    "phenorisk_cohort",
    "phenorisk_concept",
)
_GIVEN = [name for name in TABLES if name not in _DERIVED]


@dataclass(frozen=True)
class Run:
    run_id: str
    as_of: date | None  # None is last-record: each person has their own index date.
    method: str
    embeddings_checksum: str
    settings: str  # JSON
    version: str
    measurement_schema: str | None = None
    """Where its scores are also kept as MEASUREMENT rows while it is current."""


RUN_COLUMNS = [field.name for field in fields(Run)]


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"


def publish(
    target: Target, run: Run, rows: Mapping[str, Iterable[pa.RecordBatch]], *, promote: bool = False
) -> None:
    """`rows` is keyed by table name. A run never changes: publishing it again does nothing.

    Each iterable is read once, to its end, in the order scorecard, weight, person, score, reason,
    related, validation, survival, match, check, profile.
    """
    if unknown := sorted(set(rows).difference(_GIVEN)):
        raise ValueError(f"{unknown[0]} is not one of {', '.join(_GIVEN)}")
    with writing(target) as session:
        prepare_results(session)
        if _is_published(session, run):
            log.warning("Run %s is already published, and stays as it is.", run.run_id)
        else:
            _store(session, run, {name: _chunks(TABLES[name], rows.get(name, ())) for name in _GIVEN})
            if promote:
                promote_run(session, run.run_id)


def record_failure(target: Target, run: Run, checks: pa.RecordBatch) -> None:
    """Of a run that a gate stopped, only the checks are stored."""
    table = TABLES["phenorisk_check"]
    with writing(target) as session:
        prepare_results(session)
        if not session.execute("SELECT 1 FROM phenorisk_run WHERE run_id = $1", run.run_id):
            number = _next_number(session)
            session.load(table, _chunks(table, [checks]), run.run_id, number)
            _add_run(session, run, number, "failed")


def _next_number(session: Session) -> int:
    return int(session.execute("SELECT coalesce(max(run_number), 0) + 1 FROM phenorisk_run")[0][0].as_py())


def _add_run(session: Session, run: Run, number: int, status: str) -> None:
    session.execute(
        f"INSERT INTO phenorisk_run ({', '.join(RUN_COLUMNS)}, run_number, status, published_at, "
        "predates_reload) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, CAST(CAST($10 AS text) AS timestamptz), false)",
        *astuple(run),
        number,
        status,
        datetime.now(UTC).isoformat(),
    )


def _is_published(session: Session, run: Run) -> bool:
    if session.execute("SELECT 1 FROM phenorisk_run WHERE run_id = $1 AND status = 'failed'", run.run_id):
        raise InputError(f"Run {run.run_id} failed a gate, so it cannot be published. Start a new run.")
    sql = f"SELECT {', '.join(RUN_COLUMNS)} FROM phenorisk_run WHERE run_id = $1"
    stored = [Run(**row) for row in session.execute(sql, run.run_id).to_pylist()]
    if stored and stored != [run]:
        raise InputError(f"Run {run.run_id} is already published with other settings. Use a new run id.")
    return bool(stored)


def _store(session: Session, run: Run, chunks: dict[str, Iterator[pa.Table]]) -> None:
    number = _next_number(session)
    scorecards, new_ids = _store_scorecards(session, chunks.pop(_SCORECARD))
    people: Counter[str] = Counter()
    chunks[_WEIGHT] = (chunk.filter(pc.is_in(chunk["scorecard_id"], new_ids)) for chunk in chunks[_WEIGHT])
    chunks[_SCORE] = _counted(chunks[_SCORE], scorecards, people)
    for name, table_chunks in chunks.items():
        session.load(TABLES[name], table_chunks, run.run_id, number)
    add_cohorts(session, run.run_id)
    links = TABLES["phenorisk_run_scorecard"]
    linked = [
        {"scorecard_id": scorecard_id, "phecode": phecode, "people": people[phecode]}
        | {"is_current": False, "promoted": False}
        for phecode, scorecard_id in scorecards.items()
    ]
    session.load(links, iter([pa.Table.from_pylist(linked, links.given)]), run.run_id, number)
    _add_run(session, run, number, "published")
    choose_current(session)
    sql = "SELECT phecode FROM phenorisk_run_scorecard WHERE run_id = $1 AND people > 0 AND NOT is_current"
    if behind := sorted(session.execute(sql, run.run_id)["phecode"].to_pylist()):
        log.warning(
            "phenorisk_current keeps the scores of a run with a later index date for %s. This run's are in "
            "phenorisk_score.",
            ", ".join(behind[:10]),
        )


def _store_scorecards(session: Session, chunks: Iterator[pa.Table]) -> tuple[dict[str, str], pa.Array]:
    """Each phenotype's scorecard id, and the ids that were not stored before."""
    stored = session.execute("SELECT scorecard_id, phecode FROM phenorisk_scorecard").to_pydict()
    known = dict(zip(*stored.values(), strict=True))
    scorecards: dict[str, str] = {}
    new_ids = []
    for card in (row for chunk in chunks for batch in chunk.to_batches(1) for row in batch.to_pylist()):
        card_id, phecode = card["scorecard_id"], card["phecode"]
        if scorecards.setdefault(phecode, card_id) != card_id or known.get(card_id, phecode) != phecode:
            raise InputError(f"The phenotype {phecode} needs exactly one scorecard, of its own, in a run.")
        if card_id not in known:
            session.execute("INSERT INTO phenorisk_scorecard VALUES ($1, $2, $3, $4, $5, $6)", *card.values())
            known[card_id] = phecode
            new_ids.append(card_id)
        elif card["verdict"] != NOT_VALIDATED:
            sql = "UPDATE phenorisk_scorecard SET verdict = $1 WHERE scorecard_id = $2"
            session.execute(sql, card["verdict"], card_id)
    return scorecards, pa.array(new_ids, pa.string())


def _counted(
    scores: Iterator[pa.Table], scorecards: Mapping[str, str], people: Counter[str]
) -> Iterator[pa.Table]:
    for chunk in scores:
        counts = {row["values"]: row["counts"] for row in pc.value_counts(chunk["phecode"]).to_pylist()}
        # Such scores would be stored but never shown, while older ones stayed current.
        if orphans := sorted(counts.keys() - scorecards.keys()):
            raise InputError(f"The run has scores for the phenotype {orphans[0]}, but no scorecard.")
        people.update(counts)
        yield chunk


def _chunks(table: Table, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The rows in the table's own types, regrouped to a size that loads well."""
    pending = table.given.empty_table()
    for batch in batches:
        for start in range(0, len(batch), _CHUNK_ROWS):
            pending = pa.concat_tables([pending, _conformed(table, batch.slice(start, _CHUNK_ROWS))])
            if len(pending) >= _CHUNK_ROWS:
                yield pending.slice(0, _CHUNK_ROWS)
                pending = pending.slice(_CHUNK_ROWS)
    if len(pending):
        yield pending


def _conformed(table: Table, batch: pa.RecordBatch) -> pa.Table:
    columns = []
    for field in table.given:
        try:
            column = batch[field.name].cast(field.type)
        except (KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # Arrow's message quotes the value.
            raise InputError(f"The rows for {table.name} need {field.name} as {field.type}.") from None
        if column.null_count and not field.nullable:
            raise InputError(f"Some rows for {table.name} have no {field.name}.")
        columns.append(column)
    return pa.table(columns, schema=table.given)
