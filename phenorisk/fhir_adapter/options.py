"""Settings of the FHIR reader and the Bulk Data client. They are part of `Settings`."""

from pathlib import Path

from pydantic import BaseModel, Field


class FhirOptions(BaseModel):
    fhir: str | None = Field(
        None,
        repr=False,
        description="A file, folder or zip of FHIR bundles and NDJSON, or the URL of a Bulk Data server.",
        examples=["https://ehr.example.org/fhir/Group/adults"],
    )
    fhir_base: str | None = Field(
        None,
        description="The server that the FHIR records are from. It goes into each person_id, and references "
        "to other servers are not followed. Default: the Bulk Data server, if there is one.",
        examples=["https://ehr.example.org/fhir"],
    )
    code_systems: dict[str, str] = Field(
        {},
        description="The vocabulary of each of the site's own FHIR code system URIs.",
        examples=[{"https://ehr.example.org/codes/diagnosis": "ICD10CM"}],
    )
    athena: Path | None = Field(
        None,
        description="An Athena vocabulary download, as a folder or zip, for the codes of a FHIR source.",
        examples=["athena"],
    )
    strict: bool = Field(False, description="Validate every FHIR resource against R4B.", examples=[True])
    max_skipped: int = Field(
        0,
        ge=0,
        description="How many unreadable FHIR records may be skipped. Each may lower someone's score.",
        examples=[10],
    )
    allow_partial: bool = Field(
        False,
        description="Score FHIR files that show signs of missing records, such as an empty file or a missing "
        "page. Someone who has the disease may then be listed as undiagnosed.",
        examples=[True],
    )
    bulk_client_id: str | None = Field(
        None, description="The client id that the Bulk Data server registered.", examples=["phenorisk"]
    )
    bulk_key_file: Path | None = Field(
        None,
        description="The client's private key, RSA or P-384: a PEM file, a JWK or a JWK set.",
        examples=["/etc/phenorisk/bulk-key.pem"],
    )
    bulk_key_id: str | None = Field(
        None, description="The key's registered id. Default: the `kid` in the JWK.", examples=["key-1"]
    )
    bulk_token_url: str | None = Field(
        None,
        description="The token endpoint. Default: the one in the server's SMART configuration.",
        examples=["https://ehr.example.org/oauth2/token"],
    )
    bulk_scope: str = Field(
        "system/*.read", description="The scopes to ask for, with spaces between.", examples=["system/*.rs"]
    )
    bulk_types: list[str] = Field(
        [],
        description="The resource types to export. Default: those that are read, and that the server has.",
        examples=[["Patient", "Encounter", "Condition", "Medication", "MedicationRequest"]],
    )
    bulk_dir: Path | None = Field(
        None,
        description="A folder that keeps the latest export, so that an interrupted one resumes. It holds "
        "patient data. Default: the export is removed with the run's other working files.",
        examples=["/var/lib/phenorisk/export"],
    )
    bulk_timeout_hours: float = Field(
        48, gt=0, le=10_000, description="How long a whole export may take.", examples=[12]
    )
