"""Phenotypes: a phecode, plus and minus the codes that a definition lists."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher, get_close_matches
from importlib.resources import files

from pydantic import BaseModel, ConfigDict, field_validator

from phenorisk.errors import InputError
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import DOMAIN_OF, ICD_DIAGNOSES, Code, normalise, vocabulary_id

CodeLists = dict[str, list[str]]
_ONE_ICD_CODE = re.compile(r"[A-Z\d]\d[A-Z\d]\d?(\.[A-Z\d]{0,3}[A-WYZ\d]|\.[A-Z\d]{1,3}X)?")


class Definition(BaseModel):
    """A table of definitions.toml, or of `phenotypes` in a site's settings."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    phecode: str | None = None
    name: str | None = None
    synonyms: list[str] = []
    sex: phecodes.Sex | None = None
    include: CodeLists = {}
    history: CodeLists = {}
    exclude: CodeLists = {}

    @field_validator("include", "history", "exclude")
    @classmethod
    def _can_match(cls, lists: CodeLists) -> CodeLists:
        """A line that matches nobody would leave its patients looking undiagnosed."""
        known = {name.upper(): name for name in (*DOMAIN_OF, "SNOMED")}
        for vocabulary, codes in lists.items():
            meant = get_close_matches(vocabulary.upper(), known, 1, 0.87)
            if meant and vocabulary_id(vocabulary) not in known.values():
                raise ValueError(f"there is no vocabulary {vocabulary}. Did you mean {known[meant[0]]}")
            for code in (normalise(vocabulary, written) for written in codes):
                if code.vocabulary in ICD_DIAGNOSES and not _ONE_ICD_CODE.fullmatch(code.code):
                    raise ValueError(
                        f"{code} is not one code. A code covers those below it, with no * or range"
                    )
        return lists


@dataclass(frozen=True)
class Phenotype:
    id: str
    """What its results are filed under: the phecode, or the key of a site's own definition."""
    phecode: str
    name: str
    synonyms: tuple[str, ...]
    sex: phecodes.Sex | None
    exclusion_range: frozenset[str]
    include: frozenset[Code]
    history: frozenset[Code] = frozenset()
    """Own codes that make a person prevalent, but never an incident case."""
    exclude: frozenset[Code] = frozenset()

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"

    @property
    def spellings(self) -> set[str]:
        return {_words(name) for name in (self.id, self.name, *self.synonyms)}


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+(?:\.\d+)?", text.casefold()))


def _bare(phecode: phecodes.Phecode) -> Phenotype:
    own = frozenset([Code("Phecode", phecode.code)])
    return Phenotype(phecode.code, phecode.code, phecode.name, (), phecode.sex, phecode.exclusion_range, own)


def _codes(lists: CodeLists) -> frozenset[Code]:
    return frozenset(normalise(vocabulary, code) for vocabulary, codes in lists.items() for code in codes)


def _amended(base: Phenotype, key: str, definition: Definition) -> Phenotype:
    added, removed = _codes(definition.include) | _codes(definition.history), _codes(definition.exclude)
    return replace(
        base,
        name=definition.name or base.name,
        synonyms=tuple(dict.fromkeys([key, *definition.synonyms, *base.synonyms])),
        sex=definition.sex or base.sex,
        include=(base.include | added) - removed,
        history=(base.history | _codes(definition.history)) - removed,
        exclude=(base.exclude - added) | removed,
    )


class Phenotypes:
    """All that can be asked for. The published method takes a phecode as it stands: `corrected=False`."""

    def __init__(self, site: Mapping[str, Definition] | None = None, *, corrected: bool = True) -> None:
        self._by_id = {code: _bare(phecode) for code, phecode in phecodes.catalogue().items()}
        self._by_key: dict[str, Phenotype] = {}
        built_in = tomllib.loads(files(__package__).joinpath("definitions.toml").read_text("utf-8"))
        for key, table in built_in.items():
            base = self._by_id[table["phecode"]]
            self._by_key[key] = _amended(replace(base, synonyms=(base.name,)), key, Definition(**table))
            if corrected:
                self._by_id[base.id] = self._by_key[key]
        for key, definition in (site or {}).items():
            self._define(key, definition)

    def _define(self, key: str, definition: Definition) -> None:
        """The key of a phecode or a built-in definition amends it; any other key is a new phenotype."""
        anchor = self._by_id.get(normalise("Phecode", definition.phecode or key).code)
        if base := self._exact(key):
            if definition.phecode and (not anchor or anchor.phecode != base.phecode):
                raise InputError(f"The phenotype {key} is phecode {base.phecode}. Give yours another key.")
        elif anchor:
            base = replace(anchor, id=key, name=key, synonyms=())
        else:
            raise InputError(
                f"The definition of {key} needs `phecode`, the known phecode that is nearest to it."
            )
        defined = _amended(base, key, definition)
        self._by_key = {name: defined if old is base else old for name, old in self._by_key.items()}
        self._by_key[key.casefold()] = defined
        if self._by_id.get(base.id, base) is base:
            self._by_id[base.id] = defined

    def _exact(self, text: str) -> Phenotype | None:
        return self._by_key.get(text.strip().casefold()) or self._by_id.get(normalise("Phecode", text).code)

    def definition_ids(self) -> dict[str, str]:
        """What the results of each definition are filed under, by its key."""
        return {key: phenotype.id for key, phenotype in self._by_key.items()}

    def _everything(self) -> list[Phenotype]:
        return list(dict.fromkeys([*self._by_key.values(), *self._by_id.values()]))

    def find(self, text: str) -> Phenotype:
        if found := self._exact(text):
            return found
        named = [phenotype for phenotype in self._everything() if _words(text) in phenotype.spellings]
        if len({phenotype.id for phenotype in named}) == 1:
            return named[0]
        problem = (
            f"Several phenotypes are named {text!r}:"
            if named
            else f"Unknown phenotype {text!r}. The nearest:"
        )
        raise InputError(
            f"{problem} {'; '.join(map(str, named or self.search(text, 5))) or 'none'}. "
            "`phenorisk phenotype search` lists more."
        )

    def select(self, texts: Iterable[str]) -> list[Phenotype]:
        chosen: dict[str, Phenotype] = {}
        for text in texts:
            if text.casefold() == "all":
                chosen = self._by_id | chosen
            else:
                found = self.find(text)
                chosen[found.id] = found
        return list(chosen.values())

    def search(self, text: str, limit: int) -> Sequence[Phenotype]:
        """Those that hold every word come first, then those that are spelled most alike."""
        query = _words(text)[:100]

        def closeness(phenotype: Phenotype) -> float:
            holds_all = any(all(word in name for word in query.split()) for name in phenotype.spellings)
            return holds_all + max(SequenceMatcher(None, query, name).ratio() for name in phenotype.spellings)

        ranked = sorted(((closeness(p), p) for p in self._by_id.values()), key=lambda pair: -pair[0])
        return [phenotype for value, phenotype in ranked[:limit] if value > 0.5]
