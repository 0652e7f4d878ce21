"""A search's parameters. One that is not understood is refused: ignoring it would return other patients."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from phenorisk.fhir_adapter.references import plain_base
from phenorisk.pipeline.settings import Settings
from phenorisk.results.assessments import Published, by_run, split_id
from phenorisk.service.catalogue import Catalogue
from phenorisk.service.responses import Refusal
from phenorisk.service.store import Runs

DEFAULT_COUNT = 50
RESOURCE_ID = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}")
_LONGEST_ID = 256
_BY_REFERENCE = {"patient", "subject", "patient:Patient", "subject:Patient"}
_BY_IDENTIFIER = {
    *(f"{name}.identifier" for name in _BY_REFERENCE),
    *("patient:identifier", "subject:identifier"),
}
_KNOWN = {*_BY_REFERENCE, *_BY_IDENTIFIER, "phenotype", "_count", "_after", "_format", "_pretty", "_total"}
_ESCAPED = re.compile(r"\\([,$|\\])")
_REFERENCE = re.compile(r"(?:(?:(?P<base>https?://.+)/)?Patient/)?(?P<id>[^/,]+)")


@dataclass(frozen=True)
class Search:
    patient: str | None
    runs: Runs
    count: int
    after: tuple[Published, int] | None
    """The phenotype and person_id of the last resource of the page before."""


def parse_search(parameters: Iterable[tuple[str, str]], catalogue: Catalogue, settings: Settings) -> Search:
    given = defaultdict(list)
    for name, value in parameters:
        if name not in _KNOWN or not value:
            raise Refusal(
                400, "Search by patient, subject, patient.identifier or phenotype, each with a value."
            )
        given[name].append(value)
    base = settings.fhir_base or catalogue.newest.fhir_base
    patients = {_referenced(value, base) for name in _BY_REFERENCE & set(given) for value in given[name]}
    patients |= {
        _identified(value, catalogue, settings)
        for name in _BY_IDENTIFIER & set(given)
        for value in given[name]
    }
    if len(patients) > 1:
        raise Refusal(400, "Search for one patient at a time.")
    count = given.get("_count", [str(DEFAULT_COUNT)])[0]
    if not re.fullmatch(r"[0-9]{1,18}", count):
        raise Refusal(400, "_count is a whole number, from 0.")
    return Search(
        next(iter(patients), None),
        _chosen(given["phenotype"], catalogue),
        min(int(count), settings.max_page_size),
        _place(given["_after"][0], catalogue) if "_after" in given else None,
    )


def checked_id(text: str) -> str:
    if not (0 < len(text) <= _LONGEST_ID and text.isprintable()):
        raise Refusal(400, f"A patient's id has 1 to {_LONGEST_ID} printable characters.")
    return text


def _referenced(value: str, base: str | None) -> str:
    if not (parts := _REFERENCE.fullmatch(value)):
        raise Refusal(400, "Name one patient, as ID or Patient/ID.")
    if parts["base"] and plain_base(parts["base"]) != plain_base(base):
        raise Refusal(400, "That Patient is on a server other than fhir_base, where ids mean other people.")
    return checked_id(parts["id"])


def _identified(token: str, catalogue: Catalogue, settings: Settings) -> str:
    if "," in _ESCAPED.sub("", token):
        raise Refusal(400, "Search for one patient at a time. A comma in an id takes a backslash before it.")
    token = _ESCAPED.sub(r"\1", token)
    system, bar, value = token.partition("|")
    if bar and system == settings.patient_identifier_system:
        return checked_id(value)
    # A run from FHIR stores Patient ids, and a bare record number could be someone else's id.
    if not bar and not any(terms.fhir for terms in catalogue.terms.values()):
        return checked_id(token)
    raise Refusal(400, f"Patients are known here only as {settings.patient_identifier_system}|VALUE.")


def _chosen(tokens: list[str], catalogue: Catalogue) -> Runs:
    """Commas mean any of them, and a repeated parameter means all."""
    if not tokens:
        return catalogue.by_run
    each = [set(filter(None, map(catalogue.find, token.split(",")))) for token in tokens]
    return by_run(set.intersection(*each))


def _place(id_: str, catalogue: Catalogue) -> tuple[Published, int]:
    if not RESOURCE_ID.fullmatch(id_):
        raise Refusal(400, "_after comes from a page's next link.")
    key, person_id = split_id(id_)
    if key not in catalogue.by_key:
        raise Refusal(410, "A newer run has been published since that page. Search again.")
    return catalogue.by_key[key], person_id
