"""`export`: published scores as RiskAssessment NDJSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.risk_assessment import Renderer
from phenorisk.pipeline.destination import destination
from phenorisk.pipeline.settings import Settings
from phenorisk.results import assessments as stored
from phenorisk.results.assessments import Assessment, Published
from phenorisk.results.layout import Session, has_results
from phenorisk.results.readers import rows_of
from phenorisk.results.target import reading
from phenorisk.vocabularies.phenotypes import Phenotypes

PAGE_ROWS = 50_000


@dataclass(frozen=True)
class Export:
    out: Path
    runs: list[str]
    resources: int
    without_patient_id: int
    """Resources whose person has no source_id, or shares it. They carry the person_id alone."""


def export(settings: Settings, run_id: str | None = None) -> Export:
    """Of one run, or else each phenotype's current scores. The file appears whole or not at all."""
    out, target = settings.require("out"), destination(settings)
    if out.suffix != ".ndjson":
        raise InputError(f"--out names the file to write, and must end in .ndjson, unlike {out}.")
    renderer = Renderer(f"{settings.service_url()}/fhir", settings.patient_identifier_system)
    encode, resources, unnamed = msgspec.json.Encoder().encode_lines, 0, 0
    with reading(target) as session:
        runs = stored.by_run(_chosen(session, settings, run_id))
        try:
            with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as folder:
                draft = Path(folder, out.name)
                draft.touch(0o600)
                with draft.open("wb") as file:
                    for page in (page for run in runs.items() for page in _pages(session, *run)):
                        file.write(encode(map(renderer.resource, page)))
                        resources += len(page)
                        unnamed += sum(not one.source_id for one in page)
                draft.replace(out)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    return Export(out, list(runs), resources, unnamed)


def _chosen(session: Session, settings: Settings, run_id: str | None) -> list[Published]:
    statement = (stored.OF_RUN, run_id) if run_id else (stored.CURRENT,)
    rows = rows_of(session.execute(*statement)) if has_results(session) else []
    published = {row[1]: Published(*row) for row in rows}
    if not published:
        raise InputError("There is no such published run. `phenorisk runs list` shows them.")
    if not settings.phenotype or "all" in settings.phenotype:
        return list(published.values())
    known = Phenotypes(settings.phenotypes)
    wanted = {text if text in published else known.find(text).id for text in settings.phenotype}
    if missing := wanted.difference(published):
        raise InputError(f"There are no scores for {min(missing)} to export.")
    return [one for one in published.values() if one.phecode in wanted]


def _pages(session: Session, run_id: str, published: Mapping[str, Published]) -> Iterator[list[Assessment]]:
    after = stored.BEFORE_EVERYONE
    while rows := rows_of(session.execute(stored.PAGE, run_id, list(published), *after, PAGE_ROWS)):
        page = stored.assessments(rows, published)
        stored.add_reasons(page, rows_of(session.execute(stored.REASONS, *stored.reason_parameters(page))))
        yield page
        after = (rows[-1][0], rows[-1][2])
