"""A synthetic site with every phenotype published, whose features are codes that the Bundles hold too.

python -m benchmarks.service.workload BUNDLES.zip EMBEDDINGS RESULTS.duckdb

A site of Synthea patients alone has most phenotypes withheld, for want of a map from SNOMED. So this one has
random ICD diagnoses, and its crosswalk gives Synthea's unmapped findings an arbitrary phecode.
"""

import argparse
import json
import random
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import phenorisk
from phenorisk.fhir_adapter.bundle import read_bundle
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Domain
from phenorisk.vocabularies.terminology import Terminology
from phenorisk.vocabularies.vectors import read_vectors

ELEMENTS = {
    Domain.DIAGNOSIS: ("Condition", "code", "recordedDate"),
    Domain.LAB: ("Observation", "code", "effectiveDateTime"),
    Domain.PROCEDURE: ("Procedure", "code", "performedDateTime"),
    Domain.DRUG: ("MedicationRequest", "medicationCodeableConcept", "authoredOn"),
}


def resources(people, seen):
    rng = random.Random(0)
    icd = rng.sample(sorted(code for code in phecodes.icd_map() if code.vocabulary == "ICD10CM"), 5000)
    for person in map(str, range(people)):
        born, sex = f"{rng.randint(1935, 1995)}-01-01", rng.choice(["male", "female"])
        yield {"resourceType": "Patient", "id": person, "birthDate": born, "gender": sex}
        events = [(Domain.DIAGNOSIS, code) for code in rng.sample(icd, 20)] + rng.sample(seen, 15)
        for domain, code in events:
            kind, coded, dated = ELEMENTS[domain]
            yield {
                "resourceType": kind,
                "subject": {"reference": f"Patient/{person}"},
                coded: {"coding": [{"system": code.vocabulary, "code": code.code}]},
                dated: f"{rng.randint(2015, 2019)}-06-01",
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundles", "embeddings", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--people", type=int, default=3000)
    options = parser.parse_args()
    with zipfile.ZipFile(options.bundles) as archive:
        records = (
            read_bundle(archive.read(n), FhirOptions()) for n in archive.namelist() if n.endswith(".json")
        )
        codes = {use.code for record in records for use in record.clinical_codes}
    seen = sorted(
        {(code.domain, code.codings[0]) for code in codes if code.codings and code.domain in ELEMENTS}
    )
    known = Terminology([read_vectors(options.embeddings).crosswalk])
    unmapped = [code for domain, code in seen if domain is Domain.DIAGNOSIS and not known.phecodes(code)]
    with TemporaryDirectory() as folder:
        source, crosswalk = Path(folder, "site.ndjson"), Path(folder, "crosswalk.tsv")
        source.write_text("\n".join(map(json.dumps, resources(options.people, seen))))
        lines = [f"{code.vocabulary}\t{code.code}\tPhecode\t798" for code in unmapped]
        crosswalk.write_text("\n".join(["vocabulary_1\tcode_1\tvocabulary_2\tcode_2", *lines]))
        given = {"fhir": source, "crosswalk": [crosswalk], "embeddings": options.embeddings}
        settings = phenorisk.Settings(
            **given, results=options.results, phenotype=["all"], as_of="2020-01-01", no_validate=True
        )
        print(f"{len(phenorisk.run(settings).phenotypes):,} phenotypes published")


if __name__ == "__main__":
    main()
