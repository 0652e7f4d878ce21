"""Training embeddings: on request, and by default for a run that is given none."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from phenorisk.embeddings.folders import check_replaceable, check_writable, read_manifest
from phenorisk.embeddings.graph import Graph, distinct
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.plan import Plan
from phenorisk.embeddings.recipe import PRESETS, Recipe, read_recipe
from phenorisk.embeddings.sources import all_links
from phenorisk.embeddings.summary import summarise
from phenorisk.embeddings.vector_files import KIND
from phenorisk.errors import InputError
from phenorisk.pipeline.embed_graph import described, graph_from, provenance, read_crosswalks
from phenorisk.pipeline.settings import Settings
from phenorisk.vocabularies.links import SiteVocabulary
from phenorisk.vocabularies.vectors import CROSSWALK_FILE, VECTORS_FILE

log = logging.getLogger(__name__)


def default_embeddings(
    settings: Settings,
    site: SiteVocabulary | None = None,
    *,
    nodes: Sequence[Path] = (),
    edges: Sequence[Path] = (),
) -> Path:
    """The folder of embeddings for the built-in maps, the site's vocabulary and the files, trained once.

    A code with no path to a phecode gets no vector: its cosine to a disease would be noise.
    """
    settings = settings.model_copy(
        update={"nodes": [*settings.nodes, *nodes], "edges": [*settings.edges, *edges]}
    )
    graph, plan = graph_from(settings, site, connected=True), plan_from(settings)
    out = settings.cache_dir / KIND / plan.identity(graph)[:32]
    with FileLock(_beside(out, "lock")):
        try:
            read_manifest(out, VECTORS_FILE, CROSSWALK_FILE, remedy="")
        except InputError:
            shutil.rmtree(out, ignore_errors=True)
            log.info("Training embeddings for %s codes. They will be kept in %s.", f"{len(graph):,}", out)
            _train_into(out, graph, plan, provenance(settings, site))
    return out


def train_embeddings(settings: Settings) -> dict[str, Any]:
    """Trains on `settings.graph` into `settings.out`. Run again after an interruption, it resumes."""
    out, plan = settings.require("out"), plan_from(settings)
    check_replaceable(out, KIND)
    graph, built = read_graph(settings.require("graph"))
    graph = replace(
        graph, crosswalk=distinct(all_links([graph.crosswalk, read_crosswalks(settings.crosswalk)]))
    )
    sources = [*built.get("sources", []), *described(settings.crosswalk)]
    origin = {key: built.get(key) for key in ("patient_data", "limited_to_site_codes")} | {"sources": sources}
    return {"out": str(out)} | _train_into(out, graph, plan, origin)


def plan_from(settings: Settings) -> Plan:
    recipe = PRESETS[settings.preset]
    if settings.recipe:
        recipe = read_recipe(settings.recipe, recipe)
    if settings.max_steps:
        recipe = recipe.changed(max_steps=settings.max_steps)
    return Plan(recipe, settings.name_encoder, settings.seed, settings.device, settings.cache_dir)


def plan_of(manifest: Mapping[str, Any], settings: Settings) -> Plan:
    """How the embeddings of the manifest were trained, except for what the settings say themselves."""
    plan, used, said = plan_from(settings), manifest.get("settings", {}), settings.model_fields_set
    if "recipe" in used and said.isdisjoint(["preset", "recipe", "max_steps"]):
        try:
            plan = replace(plan, recipe=Recipe.model_validate(used["recipe"]))
        except ValidationError:
            raise InputError(
                "The embeddings' recipe is from another version of phenorisk. Give --preset."
            ) from None
    return replace(
        plan, **{key: used[key] for key in ("name_encoder", "seed") if used.get(key) and key not in said}
    )


def _train_into(out: Path, graph: Graph, plan: Plan, origin: Mapping[str, Any]) -> dict[str, Any]:
    from phenorisk.embeddings.fitting import fit
    from phenorisk.embeddings.store import write_embeddings

    checkpoint = _beside(out, "checkpoint")
    fitted = fit(graph, plan, checkpoint)
    metrics = {
        "vectors": int(fitted.vectors.any(axis=1).sum()),
        "width": fitted.vectors.shape[1],
        "steps": fitted.steps,
        "held_out_auc": fitted.held_out_auc,
    }
    manifest = {**origin, "settings": plan.settings(), "metrics": metrics, "graph": summarise(graph)}
    write_embeddings(out, graph, fitted.vectors, fitted.model, fitted.encoder, manifest)
    checkpoint.unlink(missing_ok=True)
    return metrics


def _beside(out: Path, suffix: str) -> Path:
    """A file next to the folder, in a place seen to be writable before the long work starts."""
    check_writable(out)
    out = out.resolve()
    return out.with_name(f"{out.name}.{suffix}")
