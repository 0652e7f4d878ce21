"""Settings of `serve`. They are part of `Settings`, and are not stored with a run."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, SecretStr

from phenorisk.pipeline.list_settings import Texts


class ServiceSettings(BaseModel):
    host: str = Field("127.0.0.1", description="The address that `serve` listens on.", examples=["127.0.0.1"])
    port: int = Field(8000, ge=0, le=65535, description="Its port, or 0 for a free one.", examples=[8443])
    public_url: str | None = Field(
        None,
        pattern=r"^https?://[^\s?#@]+$",
        description="The service's URL as clients call it, for links, extension URLs and the audience of CDS "
        "clients' tokens. Default: the host and port.",
        examples=["https://risk.example.org"],
    )
    tls_cert: Path | None = Field(
        None, description="A PEM certificate chain, to serve HTTPS.", examples=["/etc/phenorisk/cert.pem"]
    )
    tls_key: Path | None = Field(
        None, description="Its private key, if in another file.", examples=["/etc/phenorisk/key.pem"]
    )
    # The example is empty, so that no site ends up with a token that is in the manual.
    api_token: SecretStr | None = Field(
        None,
        exclude=True,
        description="A bearer token, of 16 characters or more, that sees every patient. Set it as "
        "PHENORISK_API_TOKEN. Default: one made and shown at start, unless there is a JWKS.",
        examples=[""],
    )
    jwks: str | None = Field(
        None,
        description="The keys that sign SMART access tokens: a JWKS file or https URL.",
        examples=["https://auth.example.org/jwks"],
    )
    jwt_issuer: str | None = Field(
        None, description="The `iss` of those tokens.", examples=["https://auth.example.org"]
    )
    jwt_audience: str | None = Field(
        None,
        description="Their `aud`. Default: the public URL with /fhir.",
        examples=["https://risk.example.org/fhir"],
    )
    cds_clients: dict[str, str] = Field(
        {},
        description="The CDS Hooks clients to trust: for each `iss`, its JWKS file or https URL.",
        examples=[{"https://ehr.example.org": "https://ehr.example.org/jwks"}],
    )
    fhir_servers: Texts = Field(
        [],
        description="The only FHIR servers that are called to complete a hook's prefetch.",
        examples=[["https://ehr.example.org/fhir"]],
    )
    cors_origins: Texts = Field(
        [], description="Web pages that may call the service.", examples=[["https://app.example.org"]]
    )
    audit_log: Path = Field(
        Path("phenorisk-audit.jsonl"),
        description="Where each access is recorded. It names patients.",
        examples=["/var/log/phenorisk/audit.jsonl"],
    )
    patient_identifier_system: str = Field(
        "urn:phenorisk:source-id",
        pattern=r"^[^\s|]+$",
        description="The identifier system of the ids that runs store as source_id.",
        examples=["https://ehr.example.org/mrn"],
    )
    max_body_mb: float = Field(
        32, gt=0, le=1024, description="The largest record that is scored live, in MiB.", examples=[64]
    )
    max_page_size: int = Field(
        500, ge=1, le=10_000, description="The most resources in a page of a search.", examples=[100]
    )
    card_ppv: float = Field(
        0.1,
        gt=0,
        le=1,
        description="The share of alerted patients who must go on to the diagnosis, with 95% confidence.",
        examples=[0.2],
    )
    card_phenotypes: Texts = Field(
        [], description="The phenotypes that may have a card. Default: all.", examples=[["585.3"]]
    )
    card_max_age_days: int = Field(
        45,
        ge=0,
        le=100_000,
        description="How many days after a run's index date its stored scores may still give a card.",
        examples=[7],
    )
    preload: Literal["cards", "all", "none"] = Field(
        "cards",
        description="The scorecards that `serve` loads ahead of live requests: those that may give a card, "
        "all, or none.",
        examples=["all"],
    )
    max_cards: int = Field(3, ge=1, le=100, description="The most cards for one patient.", examples=[1])
    prefetch_types: Texts = Field(
        ["Encounter", "Condition", "Observation", "Procedure", "MedicationRequest"],
        description="The resource types that make up a whole record in a hook's prefetch. With none, cards "
        "come from the stored scores.",
        examples=[["Encounter", "Condition", "MedicationRequest"]],
    )

    def service_url(self, port: int | None = None) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        own = f"{'https' if self.tls_cert else 'http'}://{host}:{port or self.port}"
        return (self.public_url or own).rstrip("/")

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * 2**20)
