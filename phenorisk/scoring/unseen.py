"""Applying a stored model to records that hold codes which the site did not have when it was built."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from phenorisk.records.layout import CodeUse
from phenorisk.scoring.features import resolve
from phenorisk.scoring.model import Codings, Model
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.own_codes import CodeIndex
from phenorisk.vocabularies.terminology import Terminology


def with_unseen(
    models: Sequence[Model], uses: Sequence[CodeUse], terminology: Terminology, with_vector: Container[Code]
) -> list[Model]:
    """The same features and weights, reached also by the codes in `uses`. They are for scoring, not storing.

    `with_vector` is every code of the embeddings that the models were built from. The models' features alone
    would not do: a code that has its own vector counts as itself, and never as a feature above it.
    """
    codings = [use.code.codings for use in uses]
    index, found = CodeIndex(codings, terminology), resolve(uses, terminology, with_vector)
    reaching: defaultdict[Code, list[int]] = defaultdict(list)
    for code_id, column in zip(*found.reach.nonzero(), strict=True):
        reaching[found.codes[column]].append(code_id)

    def joined(known: tuple[Codings, ...], code_ids: Iterable[int]) -> tuple[Codings, ...]:
        new = {codings[code_id] for code_id in code_ids}.difference(known)
        return tuple(sorted(new.union(known))) if new else known

    return [
        replace(
            model,
            features=tuple(
                replace(feature, reached_by=joined(feature.reached_by, reaching[feature.code]))
                for feature in model.features
            ),
            own=joined(model.own, index.own(model.phenotype)),
            related=joined(model.related, index.related(model.phenotype)),
        )
        for model in models
    ]
