"""Every setting, from arguments, then PHENORISK_* variables, then phenorisk.toml."""

import re
import tomllib
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path
from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.options import FhirOptions
from phenorisk.omop_adapter.options import OmopOptions
from phenorisk.pipeline.embedding_settings import EmbeddingSettings
from phenorisk.pipeline.list_settings import Paths, Texts
from phenorisk.pipeline.operation_settings import OperationSettings
from phenorisk.pipeline.service_settings import ServiceSettings
from phenorisk.pipeline.validation_settings import ValidationSettings
from phenorisk.records.layout import MAX_SHARD_SIZE
from phenorisk.vocabularies.phenotypes import Definition

CONFIG_FILE = Path("phenorisk.toml")


class Settings(
    BaseSettings,
    OmopOptions,
    FhirOptions,
    EmbeddingSettings,
    ServiceSettings,
    ValidationSettings,
    OperationSettings,
):
    model_config = SettingsConfigDict(
        env_prefix="PHENORISK_", env_ignore_empty=True, frozen=True, extra="forbid", hide_input_in_errors=True
    )

    omop: str | None = Field(
        None,
        repr=False,
        description="A SQLAlchemy URL, a .duckdb file, or a folder or zip of CSV or Parquet tables.",
        examples=["postgresql://phenorisk@localhost/omop"],
    )
    results: str | None = Field(
        None,
        repr=False,
        description="A PostgreSQL URL or a .duckdb file. Default: the OMOP server, or else phenorisk.duckdb.",
        examples=["scores.duckdb"],
    )
    results_schema: str = Field("results", description="The schema of the results tables.")
    phenotype: Texts = Field(
        [],
        description="What to score: phecodes, definitions, exact names, or all.",
        examples=[["ckd", "250.2"]],
    )
    embeddings: Path | None = Field(
        None,
        description="An embeddings folder or a vectors.parquet. Default: trained once, and cached.",
        examples=["embeddings"],
    )
    crosswalk: Paths = Field(
        [], description="Files that lead further codes to known ones.", examples=[["local-codes.tsv"]]
    )
    as_of: date | Literal["last-record"] | None = Field(
        None,
        description="The index date, or last-record. Default: today, or the day after the events end.",
        examples=["2025-01-01"],
    )
    method: Literal["standard", "paper", "tuned"] = Field(
        "standard", description="standard, paper as published, or tuned to the site's own cases."
    )
    top_k: int = Field(150, ge=1, le=10_000, description="Features per phenotype.")
    lookback_years: int = Field(5, ge=1, le=150, description="Calendar years of history that a score uses.")
    inactive_days: int = Field(
        730, ge=1, le=100_000, description="Days with no event or visit that mean gone."
    )
    no_validate: bool = Field(False, description="Score without validating.")
    shard_size: int = Field(
        20_000, ge=1, le=MAX_SHARD_SIZE, description="People per shard, which sets memory use."
    )
    work_dir: Path | None = Field(
        None,
        description="Where a run keeps patient data while it works. Default: the system's temporary folder.",
        examples=["/var/lib/phenorisk"],
    )
    keep_snapshot: Path | None = Field(
        None, description="A new folder in which to keep the run's patient records.", examples=["snapshot"]
    )
    cache_dir: Path = Field(
        default_factory=lambda: user_cache_path("phenorisk"),
        description="Where trained embeddings are kept. Default: the user's cache folder.",
        examples=["/var/cache/phenorisk"],
    )
    limit: int = Field(15, ge=1, description="Rows in the lists of `inspect` and `phenotype search`.")
    dir: Path = Field(Path("phenorisk-demo"), description="The folder of `demo`.")
    people: int = Field(20_000, ge=500, description="The size of the demo's synthetic population.")
    phenotypes: dict[str, Definition] = Field(
        {},
        description="The site's own definitions, and its changes to the built-in ones.",
        examples=[{"t2d": {"phecode": "250.2", "include": {"SNOMED": ["44054006"]}}}],
    )

    @field_validator("omop", "fhir", "results", mode="before")
    @classmethod
    def _path_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, Path) else value

    @field_validator("as_of", mode="before")
    @classmethod
    def _iso_date(cls, value: object) -> object:
        """pydantic would read 20240101 as seconds since 1970."""
        if isinstance(value, date | None):
            return value
        if (text := str(value).strip().lower().replace("_", "-")) == "last-record":
            return text
        try:
            parts = re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", text)
            return date(*map(int, parts.groups())) if parts else date.fromisoformat(text)
        except ValueError:
            raise ValueError("write a date as YYYY-MM-DD, or last-record") from None

    def require_source(self) -> None:
        if bool(self.omop) == bool(self.fhir):
            how_many = "only one of " if self.omop else ""
            raise InputError(f"Give {how_many}--omop or --fhir, or set omop or fhir in {CONFIG_FILE}.")

    def require(self, name: str) -> Any:
        if value := getattr(self, name):
            return value
        raise InputError(f"Give --{name.replace('_', '-')}, or set {name} in {CONFIG_FILE}.")


def _layered(*layers: dict[str, Any]) -> dict[str, Any]:
    """A later layer wins, and its source replaces an earlier one of either kind."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.get("omop") or layer.get("fhir"):
            merged = {name: value for name, value in merged.items() if name not in ("omop", "fhir")}
        merged |= layer
    return merged


def load_settings(config: Path | None = None, **given: Any) -> Settings:
    file = config or CONFIG_FILE
    try:
        from_file = tomllib.loads(file.read_text("utf-8-sig")) if config or file.exists() else {}
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML in UTF-8: {error}.") from None
    keys = {key.lower().replace("-", "_"): value for key, value in from_file.items() if value != ""}
    try:
        return Settings(**_layered(keys, EnvSettingsSource(Settings)(), given))
    except SettingsError as error:
        raise InputError(f"A PHENORISK_* variable is not the JSON that it should be: {error}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            raise InputError(
                f"The setting {name} is wrong: {problem['msg'].removeprefix('Value error, ')}."
            ) from None
        known = [*Settings.model_fields, *Definition.model_fields]
        nearest = get_close_matches(str(problem["loc"][-1]), known, 1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "`phenorisk init` lists them all."
        raise InputError(f"There is no setting {name}. {hint}") from None
