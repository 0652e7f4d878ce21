"""What every command shares: its settings, and how it prints a result."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from phenorisk.pipeline.settings import Settings

Config = Annotated[
    Path | None,
    typer.Option(envvar="PHENORISK_CONFIG", help="Settings file. Default: phenorisk.toml, if there is one."),
]
Json = Annotated[bool, typer.Option("--json", envvar="PHENORISK_JSON", help="Print the result as JSON.")]
Omop = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE",
        help="A SQLAlchemy URL, a .duckdb file, or a folder or zip of CSV or Parquet tables.",
    ),
]
Fhir = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE",
        help="A file, folder or zip of FHIR bundles and NDJSON, or the URL of a Bulk Data server.",
    ),
]
Athena = Annotated[Path | None, typer.Option(help="An Athena vocabulary download, for the codes of --fhir.")]
Strict = Annotated[bool | None, typer.Option("--strict", help="Validate every FHIR resource against R4B.")]
MaxSkipped = Annotated[
    int | None, typer.Option(help="Unreadable FHIR records that may be skipped. Default: 0.")
]
Embeddings = Annotated[Path | None, typer.Option(help="An embeddings folder or a vectors.parquet file.")]
Crosswalk = Annotated[
    list[Path] | None, typer.Option(help="A file that leads further codes to known ones. Repeatable.")
]
Results = Annotated[
    str | None,
    typer.Option(
        metavar="URL|FILE.duckdb",
        help="Where results are. Default: the OMOP server, or else phenorisk.duckdb.",
    ),
]
Method = Annotated[str | None, typer.Option(metavar="standard|paper|tuned", help="Default: standard.")]
Limit = Annotated[int | None, typer.Option(help="Rows in a list. Default: 15.")]


def settings_from(context: typer.Context) -> "Settings":
    """Options that were typed win over variables and the file. An option's own default is always None."""
    from phenorisk.pipeline.settings import Settings, load_settings

    typed = {
        name: value
        for name, value in context.params.items()
        if name in Settings.model_fields and value not in (None, (), [])
    }
    config = context.params.get("config")
    return load_settings(Path(config) if config else None, **typed)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, default=_plain, allow_nan=False))


def _plain(value: Any) -> object:
    return vars(value) if is_dataclass(value) else str(value)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are shown as text, never as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    listed = list(rows)
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(columns):
        numeric = any(isinstance(row[position], int | float) for row in listed)
        table.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in listed:
        table.add_row(*map(_cell, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(table)


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.3f}"
    return "".join(character if character.isprintable() else " " for character in str(value))
