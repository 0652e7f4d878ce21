"""A population written as FHIR, with each thing said in one of the many ways that FHIR allows."""

import gzip
import json
import random
import zipfile
from datetime import timedelta
from itertools import count

from tests.fhir.samples import bundle, concept, meta, ndjson, patient, resource, to

BASE = "https://ehr.example.org/fhir"


def with_fhir_periods(people):
    """FHIR has no observation periods: a person is observed from their first visit to their last."""
    for person in people:
        person.periods = [(min(person.visits), max(person.visits))] if person.visits else []
    return people


class _Record:
    def __init__(self, person, rng):
        self.person, self.rng, self.resources = person, rng, []
        self._ids = (f"{person.id}.{number}" for number in count())
        self.resources.append(
            patient(
                f"mrn-{person.id}",
                gender=person.sex,
                birthDate=str(person.birth),
                deceasedDateTime=person.death and self.when(person.death),
                identifier=[{"system": "urn:mrn", "value": str(person.id)}],
            )
        )
        self.visits = [self.add("Encounter", period={"start": self.when(day)}) for day in person.visits]
        for known, day in person.events:
            self.event(known, day)
        self.add(
            "Condition",
            code=concept("ICD10CM:N18.3"),
            recordedDate="2015",
            verificationStatus=concept(":refuted"),
        )

    def when(self, day):
        return f"{day}{self.rng.choice(['', 'T23:59:59-11:00', 'T00:00:01.123456+14:00', 'T12:00:00Z'])}"

    def to(self, kind, id_):
        return to(self.rng.choice([f"{kind}/{id_}", f"{BASE}/{kind}/{id_}/_history/2", f"urn:uuid:{id_}"]))

    def add(self, kind, **elements):
        whose = self.rng.choice(
            [self.to("Patient", f"mrn-{self.person.id}"), to(f"Patient?identifier=urn:mrn|{self.person.id}")]
        )
        named = {} if kind == "Medication" else {"patient" if kind == "Claim" else "subject": whose}
        added = resource(kind, next(self._ids), meta=meta("2"), **named, **elements)
        self.resources.append(added)
        if self.rng.random() < 0.1:
            stale = {"meta": meta("1"), "code": concept("ICD10CM:J44.9")}
            self.resources.append(added | self.rng.choice([{}, stale]))
        return added["id"]

    def event(self, known, day):
        text = known.code.replace(".", "") if self.rng.random() < 0.5 else known.code
        code, when, way = concept(f"{known.vocabulary}:{text}"), self.when(day), self.rng.randrange(3)
        if known.table == "drug_exposure":
            self.drug(code, when)
        elif known.table == "measurement":
            self.add("DiagnosticReport" if way else "Observation", code=code, effectiveDateTime=when)
        elif known.table == "procedure_occurrence" and way:
            self.add("Procedure", code=code, performedPeriod={"start": when})
        elif known.table == "procedure_occurrence":
            self.add("Claim", item=[{"productOrService": code, "servicedDate": str(day)}])
        elif day in self.person.visits:
            visit = self.visits[self.person.visits.index(day)]
            self.add("Condition", code=code, encounter=self.to("Encounter", visit), onsetDateTime="2001")
        elif way == 0:
            self.add("Condition", code=code, recordedDate=when, onsetDateTime=str(day - timedelta(400)))
        elif way == 1:
            self.add("Condition", code=code, onsetDateTime=when)
        else:
            self.add("Claim", billablePeriod={"end": when}, diagnosis=[{"diagnosisCodeableConcept": code}])

    def drug(self, code, when):
        kind, dated = self.rng.choice(
            [
                ("MedicationRequest", "authoredOn"),
                ("MedicationStatement", "dateAsserted"),
                ("MedicationAdministration", "effectiveDateTime"),
                ("MedicationDispense", "whenHandedOver"),
            ]
        )
        ways = [
            {"medicationCodeableConcept": code},
            {"medicationReference": to("#m"), "contained": [resource("Medication", "m", code=code)]},
            {"medicationReference": self.to("Medication", self.add("Medication", code=code))},
            {"medication": {"concept": code}},
        ]
        self.add(kind, **{dated: when}, **self.rng.choice(ways))


def records(people, seed):
    """Each person's resources, shuffled."""
    rng = random.Random(seed)
    found = [_Record(person, rng).resources for person in people]
    for resources in found:
        rng.shuffle(resources)
    return found


def write_ndjson(found, folder, seed=0):
    resources = [one for resources in found for one in resources]
    random.Random(seed).shuffle(resources)
    folder.mkdir()
    (folder / "a.ndjson").write_bytes(ndjson(*resources[::3]))
    (folder / "b.ndjson.gz").write_bytes(gzip.compress(ndjson(*resources[1::3])))
    (folder / "c").write_bytes(ndjson(*resources[2::3]))
    return folder


def write_bundles(found, file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, resources in enumerate(found):
            whole = bundle(*resources, base=BASE if number % 2 else None)
            archive.writestr(f"{number}.json", json.dumps(whole, indent=number % 3 or None))
    return file
