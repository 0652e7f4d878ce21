"""`phenorisk embeddings similar`, `compose`, `map` and `review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from phenorisk.cli.embeddings_options import Disease, GraphFolder, OutFile, OutFolder, Seed, Vocabulary
from phenorisk.cli.shell import Config, Embeddings, Json, Limit, print_json, print_table, settings_from

if TYPE_CHECKING:
    from phenorisk.embeddings.space import Entry

app = typer.Typer()


def _label(entry: "Entry") -> str:
    return "".join(filter(str.isprintable, f"{entry.vocabulary}:{entry.code} {entry.name}")).strip()


@app.command(
    epilog='Example: phenorisk embeddings similar "asthma" --embeddings embeddings --vocabulary RxNorm'
)
def similar(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="VOCABULARY:CODE, a bare code, or a name.")],
    embeddings: Embeddings = None,
    vocabulary: Vocabulary = None,
    limit: Limit = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the codes nearest to one, across vocabularies."""
    from phenorisk.pipeline import embed_explore

    found = embed_explore.similar(query, settings_from(context))
    if as_json:
        print_json(found)
        return
    print(f"Nearest to {_label(found['query'])}")
    print_table(
        "", ["vocabulary", "code", "name", "cosine"], [list(vars(row).values()) for row in found["similar"]]
    )


@app.command(
    epilog="Example: phenorisk embeddings compose 785.1 783.21 240.9 --disease 242.1 --embeddings embeddings"
)
def compose(
    context: typer.Context,
    symptoms: Annotated[
        list[str], typer.Argument(help="Codes or names, commonest first. A bare code is ICD-9-CM.")
    ],
    disease: Disease = None,
    embeddings: Embeddings = None,
    seed: Seed = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Add up symptoms and follow their cosine to a disease, with three perturbations."""
    from phenorisk.pipeline.embed_explore import composed

    (print_json if as_json else _print_curves)(composed(symptoms, settings_from(context)))


def _print_curves(composed: dict[str, Any]) -> None:
    for result in composed["diseases"]:
        print(f"Cosine to {_label(result.disease)}")
        perturbed = (result.sibling_symptoms, list(result.sibling_diseases.values()), result.random_symptom)
        print_table(
            "",
            [
                "symptom added",
                "alone",
                "sum so far",
                "sibling symptoms",
                "sibling diseases",
                "random symptom first",
            ],
            [
                [
                    _label(symptom),
                    result.alone[step],
                    result.curve[step],
                    *(_range(curves, step) for curves in perturbed),
                ]
                for step, symptom in enumerate(composed["symptoms"])
            ],
        )


def _range(curves: list[list[float]], step: int) -> str:
    values = [curve[step] for curve in curves]
    return f"{min(values):.2f} to {max(values):.2f}" if values else "none"


@app.command(
    "map", epilog="Example: phenorisk embeddings map --embeddings embeddings --disease 695.42 --out map.html"
)
def map_(
    context: typer.Context,
    embeddings: Embeddings = None,
    out: OutFile = None,
    vocabulary: Vocabulary = None,
    disease: Disease = None,
    seed: Seed = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Draw the vectors with UMAP and PCA, as one offline page to search and shade."""
    from phenorisk.pipeline.embed_explore import draw_map

    drawn = draw_map(settings_from(context))
    if as_json:
        print_json(drawn)
    else:
        print(f"A map of {drawn['codes']:,} codes is in {drawn['out']}.")


@app.command(
    epilog="Example: phenorisk embeddings review --embeddings embeddings --disease 585.3 --out review\n\n"
    "Then: phenorisk embeddings review --out review --ratings review/sheets"
)
def review(
    context: typer.Context,
    embeddings: Embeddings = None,
    disease: Disease = None,
    vocabulary: Vocabulary = None,
    graph: GraphFolder = None,
    out: OutFolder = None,
    ratings: Annotated[
        list[Path] | None, typer.Option(help="A rated sheet, or a folder of them. Repeatable.")
    ] = None,
    seed: Seed = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write blinded sheets for clinicians to rate or, with --ratings, analyse those that came back."""
    from phenorisk.pipeline.embed_explore import review_ratings, review_sheets

    settings = settings_from(context)
    done = review_ratings(settings) if settings.ratings else review_sheets(settings)
    if as_json:
        print_json(done)
    elif settings.ratings:
        rows = [
            vars(row) | {"p_adjusted": row.p_adjusted and f"{row.p_adjusted:.1e}"} for row in done["diseases"]
        ]
        print_table("Ratings", list(rows[0]), [list(row.values()) for row in rows])
    else:
        print(f"Send the folder {done['sheets'][0].parent} to the raters, and keep {done['key']} from them.")
