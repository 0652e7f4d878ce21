"""The same job in DuckDB SQL and in pandas, each written to be as quick as a competent user would make it.

Both start from the snapshot's Parquet files and from these tables, in which everything is a small integer:
reach(code_id, feature), weight(feature, phenotype, weight), marks(code_id, phenotype, own, related) and
phenotypes(phenotype, other_sex).
"""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.scoring.workload import AS_OF

_SCORES = """
CREATE TABLE people AS
SELECT file_index << 17 | file_row_number AS id, person_id, sex,
       date_sub('year', birth_date, $t::DATE) // 10 AS band
FROM read_parquet('{folder}/people/*.parquet')
WHERE birth_date < $t AND coalesce(death_date >= $t, true);

CREATE TABLE latest AS
SELECT (file_index << 17 | person)::INTEGER AS id, code_id, max(date) AS date
FROM read_parquet('{folder}/events/*.parquet') WHERE date < $t GROUP BY ALL;

CREATE TABLE standing AS
SELECT id::INTEGER AS id, person_id, sex, band::TINYINT AS band, coalesce(codes, 0)::INTEGER AS codes,
       (CASE WHEN start > $t - 365 OR coalesce(codes, 0) = 0 THEN 2
             WHEN last < $t - 730 THEN 1 ELSE 0 END)::TINYINT AS status
FROM people
LEFT JOIN (SELECT file_index << 17 | person AS id, min(start) AS start
           FROM read_parquet('{folder}/periods/*.parquet') GROUP BY ALL) USING (id)
LEFT JOIN (SELECT id, max(date) AS last, count(*) FILTER (date >= $from AND code_id < {clinical}) AS codes
           FROM latest GROUP BY ALL) USING (id);

CREATE TABLE scores AS
SELECT person_id, phenotype, sex, band, codes, if(own, 3, status)::TINYINT AS status,
       coalesce(related, false) AS related, coalesce(score, 0) AS score
FROM standing JOIN phenotypes ON sex <> other_sex
LEFT JOIN (
    SELECT id, phenotype, sum(weight) AS score
    FROM (SELECT DISTINCT id, feature FROM latest JOIN reach USING (code_id) WHERE date >= $from)
    JOIN weight USING (feature) GROUP BY ALL
) USING (id, phenotype)
LEFT JOIN (
    SELECT id, phenotype, bool_or(own) AS own, bool_or(related) AS related
    FROM latest JOIN marks USING (code_id) GROUP BY ALL
) USING (id, phenotype);
"""
_RANKED = """
WITH quintiles AS (
    SELECT phenotype, codes,
           (5 * (sum(n) OVER (PARTITION BY phenotype ORDER BY codes) - n)
            // sum(n) OVER (PARTITION BY phenotype))::INTEGER AS quintile
    FROM (SELECT phenotype, codes, count(*) AS n FROM scores WHERE status = 0 GROUP BY ALL)
), cells AS (
    SELECT *, (sex::INTEGER * 20 + band) * 5 + quintile AS cell
    FROM scores JOIN quintiles USING (phenotype, codes) WHERE status = 0
), strata AS (
    SELECT *, sum(n) OVER (PARTITION BY phenotype, stratum)::DOUBLE AS size,
           sum(n) OVER (PARTITION BY phenotype)::DOUBLE AS everyone
    FROM (SELECT phenotype, cell, count(*) AS n, if(n < 100, -1, cell) AS stratum FROM cells GROUP BY 1, 2)
)
SELECT person_id, phenotype, status, related, score,
       100 * (rank() OVER (PARTITION BY phenotype ORDER BY score) - 1) / everyone AS percentile,
       if(size < 100, percentile,
          100 * (rank() OVER (PARTITION BY phenotype, stratum ORDER BY score) - 1) / size)
       AS adjusted_percentile
FROM cells JOIN strata USING (phenotype, cell)
UNION ALL
SELECT person_id, phenotype, status, related, score, NULL, NULL FROM scores WHERE status > 0
"""
_START = AS_OF.replace(year=AS_OF.year - 5)


def with_duckdb(folder: Path, tables: dict[str, pa.Table], clinical: int) -> Iterator[pa.Table]:
    connection = duckdb.connect(config={"preserve_insertion_order": False})
    connection.execute("SET enable_progress_bar = false")
    for name, table in tables.items():
        connection.from_arrow(table).create(name)
    script = _SCORES.format(folder=folder, clinical=clinical)
    connection.execute(script.replace("$t", f"DATE '{AS_OF}'").replace("$from", f"DATE '{_START}'"))
    yield from connection.sql(_RANKED).to_arrow_reader()


def with_pandas(folder: Path, tables: dict[str, pa.Table], clinical: int) -> Iterator[pa.Table]:
    """Shard by shard, with one column per phenotype: both are quicker than one long frame."""
    frames = {name: table.to_pandas() for name, table in tables.items()}
    shards = [_pandas_shard(folder, file.name, frames, clinical) for file in sorted(folder.glob("people/*"))]
    people, score, own, related = (pd.concat(parts, ignore_index=True) for parts in zip(*shards, strict=True))
    for phenotype, other_sex in frames["phenotypes"].itertuples(index=False):
        rows = people.assign(
            phenotype=phenotype,
            status=people["status"].mask(own[phenotype], 3),
            related=related[phenotype],
            score=score[phenotype],
        )[people["sex"] != other_sex]
        scored = rows[rows["status"] == 0]
        quintile = (5 * (scored["codes"].rank(method="min") - 1) // len(scored)).astype(int)
        cell = (scored["sex"].astype(int) * 20 + scored["band"]) * 5 + quintile
        strata = scored["score"].groupby(cell.mask(cell.map(cell.value_counts()) < 100, -1))
        size = strata.transform("size")
        overall = 100 * (scored["score"].rank(method="min") - 1) / len(scored)
        adjusted = (100 * (strata.rank(method="min") - 1) / size).mask(size < 100, overall)
        rows = rows.assign(percentile=overall, adjusted_percentile=adjusted)
        yield pa.Table.from_pandas(rows, preserve_index=False)


def _pandas_shard(
    folder: Path, name: str, frames: dict[str, pd.DataFrame], clinical: int
) -> list[pd.DataFrame]:
    people, periods, events = (
        pd.read_parquet(folder / kind / name, to_pandas_kwargs={"date_as_object": False})
        for kind in ("people", "periods", "events")
    )
    t, start = pd.Timestamp(AS_OF), pd.Timestamp(_START)
    people = people[(people["birth_date"] < t) & ~(people["death_date"] < t)]
    events = events[events["date"] < t]
    latest = events.drop_duplicates(["person", "code_id"], keep="last")
    recent = latest[(latest["date"] >= start) & (latest["code_id"] < clinical)]
    codes = recent.groupby("person").size().reindex(people.index, fill_value=0)
    new = periods.groupby("person")["start"].min().reindex(people.index) > t - pd.Timedelta(days=365)
    gone = latest.groupby("person")["date"].max().reindex(people.index) < t - pd.Timedelta(days=730)
    born = people["birth_date"].dt
    age = t.year - born.year - (born.month * 100 + born.day > t.month * 100 + t.day)
    standing = people[["person_id", "sex"]].assign(
        band=age // 10, codes=codes, status=np.select([new | (codes == 0), gone], [2, 1]).astype(np.int8)
    )
    held = recent[["person", "code_id"]].merge(frames["reach"])[["person", "feature"]].drop_duplicates()
    score = held.merge(frames["weight"]).groupby(["person", "phenotype"], sort=False)["weight"].sum()
    marks = latest[["person", "code_id"]].merge(frames["marks"]).groupby(["person", "phenotype"], sort=False)
    marked = marks[["own", "related"]].any()
    return [standing] + [
        long.unstack(fill_value=empty).reindex(
            index=people.index, columns=frames["phenotypes"]["phenotype"], fill_value=empty
        )
        for long, empty in ((score, 0.0), (marked["own"], False), (marked["related"], False))
    ]
