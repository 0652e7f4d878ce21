"""Training embeddings on today's vocabulary, and putting them to use only if they evaluate no worse."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from phenorisk.embeddings.evaluation import Finding
from phenorisk.embeddings.graph import unit_rows
from phenorisk.errors import InputError
from phenorisk.pipeline.embed import default_embeddings
from phenorisk.pipeline.embed_explore import graph_of
from phenorisk.pipeline.embed_judge import as_they_stand
from phenorisk.pipeline.extract import extract, private_folder, site_vocabulary
from phenorisk.pipeline.settings import Settings
from phenorisk.vocabularies.vectors import Vectors, read_vectors

# A vocabulary release retires few codes; a half-loaded one loses many.
MOST_CODES_LOST = 0.05


@dataclass(frozen=True)
class Refresh:
    replaced: bool
    reason: str
    candidate: Path
    findings: list[Finding]


def refresh(settings: Settings) -> Refresh:
    link = settings.require("out")
    _check_link(link)
    return adopt_if_no_worse(settings, train_candidate(settings), link)


def train_candidate(settings: Settings) -> Path:
    """A folder in the cache, named for its content. An unchanged vocabulary is not trained on again."""
    if not settings.fhir:
        return default_embeddings(settings, site_vocabulary(settings) if settings.omop else None)
    with private_folder(settings) as work:
        vocabulary = extract(settings, work).vocabulary
    return default_embeddings(settings, vocabulary)


def adopt_if_no_worse(settings: Settings, candidate: Path, link: Path) -> Refresh:
    """`link` points to the embeddings in use."""
    _check_link(link)
    outcome = (
        _compared(settings, candidate, read_vectors(link))
        if link.exists()
        else Refresh(True, "There were none before.", candidate, [])
    )
    if outcome.replaced:
        draft = link.with_name(f".{link.name}.{candidate.name}")
        try:
            draft.unlink(missing_ok=True)
            draft.symlink_to(candidate.resolve(), target_is_directory=True)
            draft.replace(link)
        except OSError as error:
            raise InputError(f"Cannot make the link {link}: {error.strerror}.") from None
    return outcome


def _check_link(link: Path) -> None:
    if link.exists() and not link.is_symlink():
        raise InputError(f"{link} is not a link that `embeddings refresh` made. Give a new --out.")


def _compared(settings: Settings, candidate: Path, old: Vectors) -> Refresh:
    new = read_vectors(candidate)
    if new.checksum == old.checksum:
        return Refresh(False, "The vectors are the same.", candidate, [])
    if (lost := fmean(code not in new.row for code in old.codes)) > MOST_CODES_LOST:
        return Refresh(False, f"{lost:.0%} of the codes would lose their vectors.", candidate, [])
    findings = _side_by_side(settings.model_copy(update={"embeddings": candidate}), new, old)
    if not findings:
        return Refresh(False, "No test applies to both. Name some related pairs in `pairs`.", candidate, [])
    before, after = (fmean(_headline(found.scores[name]) for found in findings) for name in ("old", "new"))
    reason = f"The mean over {len(findings)} tests goes from {before:.3f} to {after:.3f}."
    return Refresh(after >= before - settings.refresh_tolerance, reason, candidate, findings)


def _side_by_side(settings: Settings, new: Vectors, old: Vectors) -> list[Finding]:
    """On the codes that both have, so that each test is the same test."""
    graph = graph_of(new, settings)
    graph = graph.with_nodes(np.array([code in new.row and code in old.row for code in graph.codes]))
    contenders = {
        name: unit_rows(vectors.matrix[[vectors.row[code] for code in graph.codes]])
        for name, vectors in (("old", old), ("new", new))
    }
    return list(as_they_stand(graph, contenders, settings, settings.seed))


def _headline(scores: dict[str, float]) -> float:
    return scores["auc"] if "auc" in scores else scores["ari"]
