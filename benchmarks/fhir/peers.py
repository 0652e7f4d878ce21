"""Other ways to read the same files. They only parse: no versions, references, codes or dates are settled."""

import json
from itertools import islice
from pathlib import Path

import duckdb
from fhir.resources.R4B import get_fhir_model_class

_CONCEPT = "STRUCT(coding STRUCT(system VARCHAR, code VARCHAR, display VARCHAR)[], text VARCHAR)"
_REFERENCE = "STRUCT(reference VARCHAR)"
_PERIOD = 'STRUCT(start VARCHAR, "end" VARCHAR)'
_QUANTITY = "STRUCT(value DOUBLE, unit VARCHAR, code VARCHAR)"
_IDENTIFIERS = "STRUCT(system VARCHAR, value VARCHAR)[]"
_ANY = {"resourceType": "VARCHAR", "id": "VARCHAR", "meta": "STRUCT(versionId VARCHAR, lastUpdated VARCHAR)"}
_CLINICAL = _ANY | {"status": "VARCHAR", "subject": _REFERENCE, "encounter": _REFERENCE}
_RESULT = _CLINICAL | {"code": _CONCEPT, "effectiveDateTime": "VARCHAR", "issued": "VARCHAR"}
# The elements that phenorisk reads, of those that the workload has.
FIELDS = {
    "Patient": _ANY | {"identifier": _IDENTIFIERS, "gender": "VARCHAR", "birthDate": "VARCHAR"},
    "Encounter": _CLINICAL | {"identifier": _IDENTIFIERS, "period": _PERIOD},
    "Observation": _RESULT
    | {"valueQuantity": _QUANTITY, "referenceRange": f"STRUCT(low {_QUANTITY}, high {_QUANTITY})[]"},
    "Condition": _CLINICAL | {"verificationStatus": _CONCEPT, "code": _CONCEPT, "onsetDateTime": "VARCHAR"},
    "MedicationRequest": _CLINICAL | {"medicationCodeableConcept": _CONCEPT, "authoredOn": "VARCHAR"},
    "Procedure": _CLINICAL | {"code": _CONCEPT, "performedPeriod": _PERIOD},
    "DiagnosticReport": _RESULT,
}


def with_duckdb(folder: Path, out: Path | None) -> int:
    """On every core, into Parquet files in `out`, or else into tables in memory."""
    count = 0
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        for kind, columns in FIELDS.items():
            rows = "FROM read_json($file, format = 'newline_delimited', columns = $columns)"
            statement = (
                f"COPY ({rows}) TO '{out / kind}.parquet'" if out else f"CREATE TABLE {kind} AS {rows}"
            )
            values = {"file": str(folder / f"{kind}.ndjson"), "columns": columns}
            count += connection.execute(statement, values).fetchall()[0][0]
    return count


def sample(folder: Path, one_in: int) -> list[bytes]:
    """fhir.resources would need many minutes for all of it."""
    lines: list[bytes] = []
    for file in sorted(folder.iterdir()):
        with file.open("rb") as stream:
            lines += islice(stream, 0, None, one_in)
    return lines


def with_fhir_resources(texts: list[bytes]) -> int:
    for text in texts:
        resource = json.loads(text)
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    return len(texts)
