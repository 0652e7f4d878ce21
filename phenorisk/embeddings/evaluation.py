"""Each test of vectors, run on the trained ones and on the untrained baselines alike."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from phenorisk.embeddings import clustering, cooccurrence
from phenorisk.embeddings.graph import Graph, Matrix, rows_of
from phenorisk.embeddings.holdout import Split, trials_of
from phenorisk.embeddings.sources import read_columns
from phenorisk.errors import InputError
from phenorisk.vocabularies.codes import normalise
from phenorisk.vocabularies.links import normalised

# Unit vectors for the rows of one graph, by the name of what made them.
Contenders = Mapping[str, Matrix]
_CONTROLS_PER_CODE = 20


@dataclass(frozen=True)
class Finding:
    """`n` counts the pairs or codes tested, and `left_out` those that had no vector."""

    test: str
    n: int
    scores: dict[str, dict[str, float]]
    left_out: int = 0


def restored(
    test: str, split: Split, whole: Graph, contenders: Contenders, seed: int, left_out: int = 0
) -> Iterator[Finding]:
    plain, matched = trials_of(split, whole, seed)
    if len(plain):
        scores = {name: dict(vars(plain.rank(unit))) for name, unit in contenders.items()}
        for name, unit in contenders.items() if len(matched) else ():
            scores[name]["auc_degree_matched"] = matched.rank(unit).auc
        yield Finding(test, len(split.head), scores, left_out)


def clusters(graph: Graph, contenders: Contenders, seed: int) -> Iterator[Finding]:
    for vocabulary in ("Phecode", "ATC"):
        if classes := clustering.labelled(graph.codes, vocabulary):
            rows, labels = list(classes), list(classes.values())
            scores = {
                name: clustering.agreement(unit[rows], labels, seed) for name, unit in contenders.items()
            }
            yield Finding(f"clustering: {vocabulary}", len(rows), scores)


def related_pairs(file: Path, graph: Graph, contenders: Contenders, seed: int) -> Iterator[Finding]:
    table = normalised(read_columns(file, ("vocabulary_1", "code_1", "vocabulary_2", "code_2")), "_1", "_2")
    ends = np.column_stack([rows_of(graph.nodes, table, end) for end in ("_1", "_2")])
    known = (ends >= 0).all(axis=1)
    head, tail = np.unique(np.sort(ends[known & (ends[:, 0] != ends[:, 1])], axis=1), axis=0).T
    if not len(head):
        raise InputError(f"{file} has no pair of two codes that both have a vector.")
    yield from restored(
        f"pairs: {file.name}", Split(graph, head, tail), graph, contenders, seed, int((~known).sum())
    )
    new = graph.adjacency[head, tail] == 0
    if new.any() and not new.all():
        test = f"pairs: {file.name}, those not in the graph"
        yield from restored(test, Split(graph, head[new], tail[new]), graph, contenders, seed)


def code_lists(file: Path, graph: Graph, contenders: Contenders, seed: int) -> Iterator[Finding]:
    """Each phecode's list against random codes of the same vocabularies, with Bonferroni's correction."""
    table = normalised(read_columns(file, ("phecode", "vocabulary", "code")))
    lists = defaultdict(list)
    for phecode, row in zip(table["phecode"].to_pylist(), rows_of(graph.nodes, table), strict=True):
        lists[normalise("Phecode", phecode)].append(row)
    random = np.random.default_rng(seed)
    for disease, listed in lists.items():
        rows = np.setdiff1d(listed, [-1])
        if disease not in graph.row or not len(rows):
            raise InputError(f"{file}: there is no vector for {disease}, or for any code in its list.")
        others = ~np.isin(np.arange(len(graph)), [*rows, graph.row[disease]])
        controls = np.concatenate(
            [
                random.permutation(np.flatnonzero(others & (graph.vocabulary == vocabulary)))[
                    : _CONTROLS_PER_CODE * count
                ]
                for vocabulary, count in zip(
                    *np.unique(graph.vocabulary[rows], return_counts=True), strict=True
                )
            ]
        )
        if not len(controls):
            raise InputError(f"{file}: the list of {disease} leaves no other codes to compare it with.")
        scores = {
            name: _compared(
                unit[rows] @ unit[graph.row[disease]], unit[controls] @ unit[graph.row[disease]], len(lists)
            )
            for name, unit in contenders.items()
        }
        yield Finding(f"code list: {disease}", len(rows), scores, listed.count(-1))


def _compared(listed: Matrix, controls: Matrix, tests: int) -> dict[str, float]:
    test = mannwhitneyu(listed, controls, alternative="two-sided")
    return {
        "auc": float(test.statistic / len(listed) / len(controls)),
        "cosine": float(listed.mean()),
        "cosine_random": float(controls.mean()),
        "p_adjusted": float(np.fmin(test.pvalue * tests, 1)),
    }


def stays_together(
    file: Path, vocabulary: str, graph: Graph, contenders: Contenders, seed: int
) -> list[Finding]:
    stays, findings = cooccurrence.read_stays(file, vocabulary), []
    for name, level in (("phecodes", cooccurrence.as_phecodes), ("codes", cooccurrence.as_recorded)):
        rows, trials = cooccurrence.cooccurring(stays, graph.row, level, seed)
        if len(trials):
            scores = {name: dict(vars(trials.rank(unit[rows]))) for name, unit in contenders.items()}
            findings.append(Finding(f"co-occurrence: {name}", (len(trials) + 1) // 2, scores))
    if not findings:
        raise InputError(
            f"{file} has too few stays with common {vocabulary} codes to find any that co-occur."
        )
    return findings
