"""What a FHIR client reads to learn the server: its capabilities, extensions, parameter and operation."""

from datetime import date
from typing import Any

from phenorisk import __version__
from phenorisk.fhir_adapter.risk_assessment import EXTENSIONS, extension_url

Resource = dict[str, Any]
_FHIR_VERSION = "4.0.1"
_SECURITY = "Every request for patient data needs a bearer token: the API token, or a JWT with SMART scopes."


def definitions(base: str) -> list[Resource]:
    return [*(_extension(base, name) for name in EXTENSIONS), _phenotype_parameter(base), _score(base)]


def capability_statement(base: str) -> Resource:
    read, search = {"code": "read"}, {"code": "search-type"}
    assessment = {
        "type": "RiskAssessment",
        "interaction": [read, search],
        "searchParam": [
            {"name": "patient", "type": "reference", "documentation": "Also as patient.identifier."},
            {"name": "subject", "type": "reference", "documentation": "Also as subject.identifier."},
            {"name": "phenotype", "type": "token", "definition": _phenotype_parameter(base)["url"]},
        ],
        "operation": [{"name": "score", "definition": _score(base)["url"]}],
    }
    kinds = dict.fromkeys(one["resourceType"] for one in definitions(base))
    by_url = [{"name": "url", "type": "uri"}]
    others = [{"type": kind, "interaction": [read, search], "searchParam": by_url} for kind in kinds]
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": date.today(),
        "kind": "instance",
        "software": {"name": "phenorisk", "version": __version__},
        "implementation": {"description": "Phenotype risk scores", "url": base},
        "fhirVersion": _FHIR_VERSION,
        "format": ["json"],
        "rest": [
            {"mode": "server", "security": {"description": _SECURITY}, "resource": [assessment, *others]}
        ],
    }


def _definition(base: str, kind: str, id_: str, description: str) -> Resource:
    return {
        "resourceType": kind,
        "id": id_,
        "url": f"{base}/{kind}/{id_}",
        "name": id_.title().replace("-", ""),
        "status": "active",
        "description": description,
    }


def _extension(base: str, name: str) -> Resource:
    kind, meaning = EXTENSIONS[name]
    root = {"id": "Extension", "path": "Extension", "definition": meaning, "max": "1" if kind else "*"}
    parts = [] if kind else [*_part("code", "Coding"), *_part("amount", "decimal")]
    return _definition(base, "StructureDefinition", f"phenorisk-{name}", meaning) | {
        "fhirVersion": _FHIR_VERSION,
        "kind": "complex-type",
        "abstract": False,
        "context": [{"type": "element", "expression": "RiskAssessment"}],
        "type": "Extension",
        "baseDefinition": "http://hl7.org/fhir/StructureDefinition/Extension",
        "derivation": "constraint",
        "differential": {
            "element": [root, *parts, *_content("Extension", "Extension", extension_url(base, name), kind)]
        },
    }


def _part(name: str, kind: str) -> list[Resource]:
    id_, path = f"Extension.extension:{name}", "Extension.extension"
    return [
        {"id": id_, "path": path, "sliceName": name, "min": 1, "max": "1"},
        *_content(id_, path, name, kind),
    ]


def _content(id_: str, path: str, url: str, kind: str | None) -> list[Resource]:
    value: Resource = {"min": 1, "type": [{"code": kind}]} if kind else {"max": "0"}
    return [
        {"id": f"{id_}.url", "path": f"{path}.url", "fixedUri": url},
        {"id": f"{id_}.value[x]", "path": f"{path}.value[x]", **value},
    ]


def _phenotype_parameter(base: str) -> Resource:
    return _definition(base, "SearchParameter", "phenorisk-phenotype", "The phenotype that is assessed.") | {
        "code": "phenotype",
        "base": ["RiskAssessment"],
        "type": "token",
        "expression": "RiskAssessment.prediction.outcome",
    }


def _score(base: str) -> Resource:
    parameters = [
        ("record", "in", 1, "1", "Bundle"),
        ("phenotype", "in", 0, "*", "code"),
        ("as-of", "in", 0, "1", "date"),
        ("return", "out", 1, "1", "Bundle"),
    ]
    meaning = "Scores one patient's whole record on the published scorecards, and stores nothing."
    return _definition(base, "OperationDefinition", "phenorisk-score", meaning) | {
        "kind": "operation",
        "code": "score",
        "affectsState": False,
        "resource": ["RiskAssessment"],
        "system": False,
        "type": True,
        "instance": False,
        "parameter": [
            dict(zip(("name", "use", "min", "max", "type"), one, strict=True)) for one in parameters
        ],
    }
