"""Judging embeddings beside untrained baselines, and searching for a better recipe."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from phenorisk.embeddings import evaluation
from phenorisk.embeddings.baselines import baselines
from phenorisk.embeddings.evaluation import Finding
from phenorisk.embeddings.fitting import fit, names_of
from phenorisk.embeddings.folders import check_writable, read_manifest, write_file
from phenorisk.embeddings.graph import Graph, Matrix, unit_rows
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.holdout import Split, hide_source, hold_out_associations, trials_of
from phenorisk.embeddings.plan import Plan
from phenorisk.embeddings.recipe import Recipe
from phenorisk.errors import InputError
from phenorisk.pipeline.embed import plan_from, plan_of
from phenorisk.pipeline.embed_explore import graph_of
from phenorisk.pipeline.settings import Settings
from phenorisk.progress import stage
from phenorisk.vocabularies.vectors import MANIFEST_FILE, read_vectors

TRAINED = "trained"


def evaluate(settings: Settings) -> dict[str, Any]:
    """Vectors have seen every edge of their graph, so a test on hidden edges trains their recipe again."""
    path = settings.require("embeddings")
    vectors = read_vectors(path)
    manifest = read_manifest(path, remedy="") if (path / MANIFEST_FILE).exists() else {}
    graph, plan = graph_of(vectors, settings), plan_of(manifest, settings)
    splits, skipped = _splits(graph, plan, settings, has_recipe="settings" in manifest)
    rows = np.array([vectors.row.get(code, -1) for code in graph.codes])
    if not (covered := rows >= 0).any():
        raise InputError(f"No code of the graph has a vector in {path}.")
    names = names_of(graph, plan)
    with stage("Comparing with the baselines"):
        untrained = {name: unit[covered] for name, unit in baselines(graph, names, plan.seed).items()}
        contenders = {TRAINED: unit_rows(vectors.matrix[rows[covered]])} | untrained
        findings = list(as_they_stand(graph.with_nodes(covered), contenders, settings, plan.seed))
    for test, split in splits.items():
        contenders = {TRAINED: fit(split.seen, plan).vectors} | baselines(split.seen, names, plan.seed)
        findings += evaluation.restored(test, split, graph, contenders, plan.seed)
    return {"findings": findings, "skipped": skipped}


def _splits(
    graph: Graph, plan: Plan, settings: Settings, *, has_recipe: bool
) -> tuple[dict[str, Split], list[str]]:
    if not has_recipe and settings.hide_source:
        raise InputError("These vectors were not trained by phenorisk, so no source can be hidden from them.")
    hidden = {f"hidden source: {name}": hide_source(graph, name, plan.seed) for name in settings.hide_source}
    if not has_recipe:
        return hidden, ["held-out associations: these vectors have no recipe to train again"]
    if settings.no_retrain:
        return hidden, ["held-out associations: --no-retrain"]
    if split := hold_out_associations(graph, plan.seed):
        return {"held-out associations": split} | hidden, []
    return hidden, ["held-out associations: the graph has fewer than ten"]


def as_they_stand(
    graph: Graph, contenders: dict[str, Matrix], settings: Settings, seed: int
) -> Iterator[Finding]:
    for file in settings.pairs:
        yield from evaluation.related_pairs(file, graph, contenders, seed)
    for file in settings.code_lists:
        yield from evaluation.code_lists(file, graph, contenders, seed)
    if settings.stays:
        yield from evaluation.stays_together(
            settings.stays, settings.stay_vocabulary, graph, contenders, seed
        )
    yield from evaluation.clusters(graph, contenders, seed)


def tune(settings: Settings) -> dict[str, Any]:
    """Writes the best recipe to `settings.out`, in the form that --recipe reads."""
    from phenorisk.embeddings.tuning import search

    out, plan = settings.require("out"), plan_from(settings)
    check_writable(out)
    graph = read_graph(settings.require("graph"))[0]
    split = hold_out_associations(graph, plan.seed)
    tests = [trials for trials in trials_of(split, graph, plan.seed) if len(trials)] if split else []
    if not split or not tests:
        raise InputError(
            "Tuning holds out associations, and the graph has too few. Add --phemap or --edges to it."
        )

    def judge(recipe: Recipe) -> float:
        vectors = fit(split.seen, replace(plan, recipe=recipe)).vectors
        return float(np.mean([trials.rank(vectors).auc for trials in tests]))

    tried = [
        (recipe.model_dump(), auc) for recipe, auc in search(plan.recipe, judge, settings.trials, plan.seed)
    ]
    best, auc = max(tried, key=lambda trial: trial[1])
    write_file(out, "".join(f"{key} = {json.dumps(value)}\n" for key, value in best.items()).encode())
    varied = [key for key in best if len({recipe[key] for recipe, _ in tried}) > 1]
    trials = [{key: recipe[key] for key in varied} | {"auc": auc} for recipe, auc in tried]
    return {"out": str(out), "auc": auc, "recipe": best, "trials": trials}
