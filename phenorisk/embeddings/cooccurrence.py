"""Pairs of diagnoses that patients have together more often than chance: a check, never an input."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from phenorisk.embeddings.graph import Indices
from phenorisk.embeddings.holdout import strata
from phenorisk.embeddings.ranking import Trials
from phenorisk.embeddings.sources import header_of
from phenorisk.tables.delimited import read_batches
from phenorisk.vocabularies import icd
from phenorisk.vocabularies.codes import Code, normalise

_MIN_STAYS = 100
_MIN_TOGETHER = 20
_MIN_LIFT = 3


@dataclass(frozen=True)
class Stays:
    codes: list[Code]
    has: sparse.csr_array  # stays x codes


def read_stays(file: Path, vocabulary: str) -> Stays:
    """A row per stay, with its diagnoses in the columns dx1, dx2 and so on."""
    header = header_of(file, "dx1", "dx01", "dx_1")
    columns = [name for name in header.names if re.fullmatch(r"dx_?\d+", name)]
    spell = cache(normalise)
    return stays_of(
        [spell(vocabulary, code) for code in stay if code]
        for batch in read_batches(file, header, columns)
        for stay in zip(*batch.to_pydict().values(), strict=True)
    )


def stays_of(stays: Iterable[Sequence[Code]]) -> Stays:
    column: dict[Code, int] = {}
    entries, start = [], [0]
    for stay in stays:
        entries += [column.setdefault(code, len(column)) for code in stay]
        start.append(len(entries))
    has = sparse.csr_array((np.ones(len(entries)), entries, start), shape=(len(start) - 1, len(column)))
    return Stays(list(column), has)


def as_phecodes(code: Code) -> list[Code]:
    return [Code("Phecode", phecode) for phecode in icd.to_phecodes(code)]


def as_recorded(code: Code) -> list[Code]:
    return [code]


def cooccurring(
    stays: Stays, row: Mapping[Code, int], level: Callable[[Code], list[Code]], seed: int
) -> tuple[Indices, Trials]:
    """The rows of the common codes, and trials among those.

    A decoy is about as common as the target and meets the anchor no more often than chance. Codes that share
    a category are left out: the hierarchy would give them away.
    """
    leads = stays_of([to for to in level(code) if to in row] for code in stays.codes)
    has = ((stays.has @ leads.has) > 0).astype(np.int64)
    common = np.flatnonzero(has.sum(axis=0) >= _MIN_STAYS)
    together = (has[:, common].T @ has[:, common]).toarray()
    count = together.diagonal()
    lift = together * has.shape[0] / np.outer(count, count)
    category = np.array([leads.codes[column].code.partition(".")[0] for column in common])
    kin = category[:, None] == category
    head, tail = np.nonzero(np.triu((together >= _MIN_TOGETHER) & (lift >= _MIN_LIFT) & ~kin))
    linked = sparse.csr_array((lift > 1) | kin)
    trials = Trials.of(head, tail, strata(np.zeros_like(count), count), linked, np.random.default_rng(seed))
    return np.array([row[leads.codes[column]] for column in common], np.int64), trials
