"""Vectors to ask questions of: which code is meant, and what lies near it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from phenorisk.embeddings.graph import Indices, Matrix, unit_rows
from phenorisk.errors import InputError
from phenorisk.vocabularies.codes import Code, normalise, vocabulary_id
from phenorisk.vocabularies.terminology import Terminology
from phenorisk.vocabularies.vectors import Vectors


@dataclass(frozen=True)
class Entry:
    vocabulary: str
    code: str
    name: str


@dataclass(frozen=True)
class Neighbour(Entry):
    cosine: float


@dataclass(frozen=True)
class Space:
    vectors: Vectors

    @cached_property
    def unit(self) -> Matrix:
        return unit_rows(self.vectors.matrix)

    @cached_property
    def vocabulary(self) -> NDArray[np.str_]:
        return np.array([code.vocabulary for code in self.vectors.codes])

    @cached_property
    def vocabularies(self) -> list[str]:
        return sorted(set(self.vocabulary.tolist()))

    def entry(self, row: int) -> Entry:
        return Entry(*self.vectors.codes[row], self.vectors.names[row])

    def rows_in(self, vocabularies: Sequence[str]) -> Indices:
        """All rows, if no vocabulary is named."""
        wanted = [vocabulary_id(name) for name in vocabularies] or self.vocabularies
        if absent := [name for name in wanted if name not in self.vocabularies]:
            raise InputError(f"No {absent[0]} code has a vector. There are {', '.join(self.vocabularies)}.")
        return np.flatnonzero(np.isin(self.vocabulary, wanted))

    def nearest(self, row: int, among: Indices, count: int) -> list[Neighbour]:
        """ICD-10-CM's headings have no names, and only repeat their phecodes."""
        heading = (self.vocabulary == "ICD10CM") & (np.array(self.vectors.names, object) == "")
        among = among[(among != row) & ~(heading[among] & any(self.vectors.names))]
        cosines = (self.unit @ self.unit[row])[among]
        best = np.argsort(-cosines, kind="stable")[:count]
        return [Neighbour(**vars(self.entry(among[place])), cosine=float(cosines[place])) for place in best]

    def find(self, query: str, prefer: str = "Phecode") -> int:
        """VOCABULARY:CODE, a bare code, a name, or words of a name. Ties go to the preferred vocabulary."""
        if rows := self._by_code(query.strip()):
            preferred = [row for row in rows if self.vocabulary[row] == prefer] or rows
            if len(preferred) > 1:
                listed = ", ".join(str(self.vectors.codes[row]) for row in preferred)
                raise InputError(f"{query!r} could be any of {listed}. Give one of these.")
            return preferred[0]
        return self._by_name(query, prefer)

    def _by_code(self, query: str) -> list[int]:
        vocabulary, colon, written = query.partition(":")
        codes: Sequence[Code] = [normalise(name, query) for name in self.vocabularies]
        if colon:
            code = normalise(vocabulary, written)
            known = code in self.vectors.row
            codes = [code] if known else Terminology([self.vectors.crosswalk]).nearest(code, self.vectors.row)
        return [self.vectors.row[code] for code in codes if code in self.vectors.row]

    def _by_name(self, query: str, prefer: str) -> int:
        wanted = _words(query)
        names = [name.casefold() for name in self.vectors.names]
        likely = [row for row, name in enumerate(names) if wanted and all(word in name for word in wanted)]
        if rows := [row for row in likely if set(wanted) <= set(_words(names[row]))]:
            return min(
                rows,
                key=lambda row: (
                    _words(names[row]) != wanted,
                    self.vocabulary[row] != prefer,
                    len(names[row]),
                ),
            )
        phenotypes = [names[row] for row in np.flatnonzero(self.vocabulary == "Phecode")]
        close = get_close_matches(query.casefold(), phenotypes, 3)
        hint = (
            f"The nearest names are: {'; '.join(close)}." if close else "Try VOCABULARY:CODE, or fewer words."
        )
        raise InputError(f"No code or name like {query!r} has a vector. {hint}")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
