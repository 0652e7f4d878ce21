"""Every setting, from arguments, then PHENORISK_* variables, then phenorisk.toml."""

import tomllib
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from phenorisk.errors import InputError
from phenorisk.pipeline.embedding_settings import EmbeddingSettings

CONFIG_FILE = Path("phenorisk.toml")


class Settings(BaseSettings, EmbeddingSettings):
    model_config = SettingsConfigDict(env_prefix="PHENORISK_", frozen=True, extra="forbid")

    omop: str | None = Field(None, description="The OMOP source.")
    embeddings: Path | None = Field(None, description="An embeddings folder or a vectors.parquet.")
    crosswalk: list[Path] = Field([], description="Files that lead further codes to known ones.")
    cache_dir: Path = Field(user_cache_path("phenorisk"), description="Where trained embeddings are kept.")

    def require(self, name: str) -> Any:
        if value := getattr(self, name):
            return value
        raise InputError(f"Give --{name.replace('_', '-')}, or set {name} in {CONFIG_FILE}.")


def load_settings(config: Path | None = None, **given: Any) -> Settings:
    file = config or CONFIG_FILE
    try:
        from_file = tomllib.loads(file.read_text("utf-8-sig")) if config or file.exists() else {}
        return Settings(**(from_file | EnvSettingsSource(Settings)() | given))
    except (OSError, ValueError, ValidationError, SettingsError) as error:
        raise InputError(str(error)) from None
