"""Small FHIR resources, and what a snapshot of them holds."""

import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import mkdtemp

from phenorisk.pipeline.extract import extract
from phenorisk.pipeline.settings import Settings

SYSTEMS = {
    "ICD10CM": "http://hl7.org/fhir/sid/icd-10-cm",
    "ICD9CM": "http://hl7.org/fhir/sid/icd-9-cm",
    "SNOMED": "http://snomed.info/sct",
    "RxNorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "NDC": "http://hl7.org/fhir/sid/ndc",
    "LOINC": "http://loinc.org",
    "CPT4": "http://www.ama-assn.org/go/cpt",
}
DAY = "2020-03-04"
UNDATED = str(date.min)


def coding(system, code):
    return {"system": SYSTEMS.get(system, system), "code": code}


def concept(*codes):
    return {"coding": [coding(*code.rsplit(":", 1)) for code in codes]}


def to(url):
    return {"reference": url}


def resource(kind, id_="r", /, **elements):
    return {
        name: value
        for name, value in {"resourceType": kind, "id": id_, **elements}.items()
        if value is not None
    }


def patient(id_="p", **elements):
    return resource("Patient", id_, **{"gender": "female", "birthDate": "1950-06-15"} | elements)


def about(kind, id_="r", /, **elements):
    return resource(kind, id_, **{"subject": to("Patient/p")} | elements)


def condition(code="ICD10CM:I10", id_="c", **elements):
    return about("Condition", id_, **{"code": concept(code), "recordedDate": DAY} | elements)


def encounter(id_="e", start="2019-01-01", end="2019-01-05", **elements):
    return about("Encounter", id_, **{"period": {"start": start, "end": end}} | elements)


def order(id_="m", **elements):
    return about("MedicationRequest", id_, **{"authoredOn": DAY} | elements)


def meta(version=None, updated=None):
    return {"versionId": version, "lastUpdated": updated}


def bundle(*entries, base=None, **elements):
    """An entry is a resource, or its fullUrl and the resource."""

    def entry(given):
        if isinstance(given, tuple):
            return {"fullUrl": given[0], "resource": given[1]}
        url = {"fullUrl": f"{base}/{given['resourceType']}/{given['id']}"} if base else {}
        return url | {"resource": given}

    return {"resourceType": "Bundle", "type": "collection", "entry": list(map(entry, entries))} | elements


def ndjson(*resources):
    return "".join(f"{json.dumps(one)}\n" for one in resources).encode()


@dataclass
class Read:
    people: dict
    """By Patient id."""
    events: list
    """(Patient id, best code or else route, date), sorted, without visits."""
    flags: dict
    periods: list
    codes: list
    notes: dict

    @property
    def codes_and_dates(self):
        return [event[1:] for event in self.events]


def snapshot_of(source, **settings):
    return extract(Settings(fhir=str(source), **settings), Path(mkdtemp(dir=".")))


def read_source(source, **settings):
    snapshot = snapshot_of(source, **settings)
    found = Read({}, [], {}, [], [use.code for use in snapshot.clinical_codes], {})
    for shard in snapshot.shards:
        people = snapshot.table("people", shard).to_pylist()
        found.people |= {person["source_id"]: person for person in people}
        for period in snapshot.table("periods", shard).to_pylist():
            found.periods.append(
                (people[period["person"]]["source_id"], str(period["start"]), str(period["end"]))
            )
        for event in snapshot.table("events", shard).to_pylist():
            if event["code_id"] < len(found.codes):
                code = found.codes[event["code_id"]]
                name = str(code.codings[0]) if code.codings else code.route
                found.events.append((people[event["person"]]["source_id"], name, str(event["date"])))
                found.flags[name] = event["flag"]
    found.events.sort()
    found.periods.sort()
    found.notes = {(note.table, note.rule): note.rows for note in snapshot.manifest.notes}
    return found


def read(*resources, **settings):
    """As NDJSON, forward and backward, which must make no difference."""
    found = []
    for listed in (resources, resources[::-1]):
        Path("source.ndjson").write_bytes(ndjson(*listed))
        found.append(read_source("source.ndjson", **settings))
    assert found[0] == found[1]
    return found[0]
