"""`demo`: the whole product on a synthetic population, with no download."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phenorisk.errors import InputError
from phenorisk.pipeline.demo import population
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.embed import default_embeddings
from phenorisk.pipeline.run import run
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.summary import RunSummary
from phenorisk.progress import stage
from phenorisk.results.read import query

PHENOTYPES = ["585.3", "496", "185"]
NOTE = "Every person here is SYNTHETIC. This shows how phenorisk works, not how well."
QUERY = """\
  SELECT person_id, score, percentile, adjusted_percentile, related_diagnosis, verdict
  FROM results.phenorisk_current
  WHERE phecode = '585.3' AND status = 'scored'
  ORDER BY score DESC LIMIT 5;"""


@dataclass(frozen=True)
class Demo:
    synthetic: bool
    omop: str
    embeddings: Path
    results: str
    run: RunSummary
    top: list[dict[str, Any]]


def run_demo(given: Settings) -> Demo:
    omop, results = given.dir / "synthetic-omop.duckdb", given.dir / "phenorisk.duckdb"
    # Nothing else is taken from the site's settings: synthetic scores must never reach its real results.
    settings = Settings.model_construct(
        omop=str(omop),
        results=str(results),
        phenotype=PHENOTYPES,
        name_encoder="none",
        accept_drift=True,  # Another --people or --seed makes another population.
        report_note=NOTE,
        seed=given.seed,
        device=given.device,
        max_steps=given.max_steps,
        cache_dir=given.dir / "cache",
    )
    if results.exists() and not omop.exists():
        raise InputError(f"{results} holds results that are not the demo's. Give another --dir.")
    try:
        given.dir.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {given.dir}: {error.strerror}.") from None
    with stage("Making a synthetic population"):
        population.write_population(omop, given.people, given.seed)
    embeddings = default_embeddings(settings, nodes=[population.NODES], edges=[population.EDGES])
    summary = run(settings.model_copy(update={"embeddings": embeddings}))
    top = [
        row | {"person_id": str(row["person_id"])} for row in query(destination(settings), QUERY).to_pylist()
    ]
    return Demo(True, str(omop), embeddings, str(results), summary, top)
