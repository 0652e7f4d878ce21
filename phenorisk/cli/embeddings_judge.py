"""`phenorisk embeddings evaluate` and `tune`."""

from pathlib import Path
from typing import Annotated

import typer

from phenorisk.cli.embeddings_options import (
    Device,
    GraphFolder,
    MaxSteps,
    NameEncoder,
    OutFile,
    Preset,
    RecipeFile,
    Seed,
)
from phenorisk.cli.shell import Config, Embeddings, Json, print_json, print_table, settings_from

app = typer.Typer()


@app.command(epilog="Example: phenorisk embeddings evaluate --embeddings embeddings --hide-source phemap")
def evaluate(
    context: typer.Context,
    embeddings: Embeddings = None,
    graph: GraphFolder = None,
    no_retrain: Annotated[
        bool | None, typer.Option("--no-retrain", help="Skip held-out edges, which need a training.")
    ] = None,
    hide_source: Annotated[
        list[str] | None, typer.Option(help="Train without this source. Repeatable.")
    ] = None,
    pairs: Annotated[list[Path] | None, typer.Option(help="A file of related codes. Repeatable.")] = None,
    code_lists: Annotated[
        list[Path] | None, typer.Option(help="A file of phecode, vocabulary and code.")
    ] = None,
    stays: Annotated[
        Path | None, typer.Option(help="Hospital stays, with columns dx1, dx2 and so on.")
    ] = None,
    stay_vocabulary: Annotated[
        str | None, typer.Option(metavar="ICD9CM|ICD10CM", help="Default: ICD9CM.")
    ] = None,
    name_encoder: NameEncoder = None,
    seed: Seed = None,
    device: Device = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Test vectors on hidden edges, clustering and your own files, beside untrained baselines."""
    from phenorisk.pipeline import embed_judge

    judged = embed_judge.evaluate(settings_from(context))
    if as_json:
        print_json(judged)
        return
    for finding in judged["findings"]:
        left_out = f", {finding.left_out:,} more with no vector" if finding.left_out else ""
        metrics = list(finding.scores[embed_judge.TRAINED])
        rows = [
            [name, *(f"{value:.1e}" if metric == "p_adjusted" else value for metric, value in scores.items())]
            for name, scores in finding.scores.items()
        ]
        print(f"{finding.test} (n = {finding.n:,}{left_out})")
        print_table("", ["vectors", *metrics], rows)
    for reason in judged["skipped"]:
        print(f"Skipped {reason}.")


@app.command(epilog="Example: phenorisk embeddings tune --graph graph --trials 20 --out recipe.toml")
def tune(
    context: typer.Context,
    graph: GraphFolder = None,
    out: OutFile = None,
    trials: Annotated[int | None, typer.Option(help="Trainings to try. Default: 20.")] = None,
    preset: Preset = None,
    recipe: RecipeFile = None,
    max_steps: MaxSteps = None,
    name_encoder: NameEncoder = None,
    seed: Seed = None,
    device: Device = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Search with Optuna for the recipe that best restores held-out associations."""
    from phenorisk.pipeline import embed_judge

    tuned = embed_judge.tune(settings_from(context))
    if as_json:
        print_json(tuned)
        return
    rows = [
        [value if key == "auc" else str(value) for key, value in trial.items()] for trial in tuned["trials"]
    ]
    print_table("Trials", list(tuned["trials"][0]), rows)
    print(f"The best reached an AUC of {tuned['auc']:.3f}. Train it with --recipe {tuned['out']}.")
