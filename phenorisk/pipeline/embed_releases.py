"""Taking in what others have published: ClinVec's vectors, or PheMap."""

from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from phenorisk.embeddings.clingraph import NODES_NAME, VECTORS_PATTERN, files_in, read_clinvec
from phenorisk.embeddings.folders import check_replaceable, published
from phenorisk.embeddings.releases import PHEMAP_NAME, fetch
from phenorisk.embeddings.sources import header_of
from phenorisk.embeddings.vector_files import KIND, write_vectors
from phenorisk.errors import InputError
from phenorisk.pipeline.embed_graph import build_graph, described, read_crosswalks
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.vectors import CROSSWALK_FILE


def fetch_release(release: str, settings: Settings) -> dict[str, Any]:
    out = settings.require("out")
    files = fetch(release.lower(), out, settings.server, settings.sha256)
    listed = zip(described(list(files)), files.values(), strict=True)
    return {"out": str(out), "files": [entry | {"verified": verified} for entry, verified in listed]}


def import_release(path: Path, settings: Settings) -> dict[str, Any]:
    """ClinVec becomes an embeddings folder, and PheMap, which holds no vectors, a graph folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if (path / PHEMAP_NAME).exists() and not any(path.glob(VECTORS_PATTERN + "*")):
        path /= PHEMAP_NAME
    if path.is_dir():
        return _import_clinvec(path, files_in(path, VECTORS_PATTERN), settings)
    if "tfidf" in header_of(path, "tfidf", "0").names:
        return build_graph(settings.model_copy(update={"phemap": path, "omop": None}))
    return _import_clinvec(path.parent, [path], settings)


def _import_clinvec(folder: Path, files: list[Path], settings: Settings) -> dict[str, Any]:
    out, key = settings.require("out"), files_in(folder, NODES_NAME)[0]
    check_replaceable(out, KIND)
    with stage("Reading the vectors"):
        nodes, vectors, repeated = read_clinvec(key, files)
        crosswalk = read_crosswalks(settings.crosswalk)
    count = int(vectors.any(axis=1).sum())
    metrics = {"vectors": count, "width": vectors.shape[1], "left_out": repeated + len(vectors) - count}
    manifest = {
        "sources": described([key, *files, *settings.crosswalk]),
        "patient_data": False,
        "metrics": metrics,
    }
    with published(out, KIND, manifest) as draft:
        write_vectors(nodes, vectors, draft)
        pq.write_table(crosswalk, draft / CROSSWALK_FILE)
    return {"out": str(out)} | metrics
