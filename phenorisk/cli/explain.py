"""`phenorisk explain`."""

from typing import Annotated

import typer

from phenorisk.cli.shell import (
    Config,
    Fhir,
    Json,
    MaxSkipped,
    Omop,
    Results,
    print_json,
    print_table,
    settings_from,
)


def explain(
    context: typer.Context,
    person: Annotated[int, typer.Argument(help="A person_id, as in the results.")],
    phenotype: Annotated[
        list[str] | None, typer.Option(help="A phecode, a definition or an exact name.")
    ] = None,
    results: Results = None,
    omop: Omop = None,
    fhir: Fhir = None,
    max_skipped: MaxSkipped = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """List the codes behind one person's score. With --omop or --fhir, all of them, for anyone.

    Example: phenorisk explain 1042 --phenotype ckd --results phenorisk.duckdb --omop omop.duckdb
    """
    from phenorisk.pipeline import explain as pipeline

    found = pipeline.explain(settings_from(context), person)
    if as_json:
        print_json(found)
        return
    print(
        f"{found.name} ({found.phecode}) as of {found.index_date}: {found.status}, score {found.score:.3f}."
    )
    if found.percentile is not None and found.adjusted_percentile is not None:
        # Rounded down: nobody scores higher than 100% of people.
        overall, adjusted = (int(value * 10) / 10 for value in (found.percentile, found.adjusted_percentile))
        print(
            f"Percentile {overall}; {adjusted} among people of like sex, "
            "age and use of care. Neither is a probability."
        )
    if found.probability is not None:
        print(f"Probability of a first code within the validation's horizon: {found.probability:.1%}.")
    print(f"Verdict on this scorecard: {found.verdict}.")
    for label, codes in (("Diagnosed by", found.own_codes), ("Related diagnoses", found.related_codes)):
        if codes:
            print(f"{label}: {', '.join(codes)}.")
    if found.reasons:
        print()
        print_table(
            "What the score is made of",
            ["vocabulary", "code", "name", "adds", "recorded as"],
            (
                [r.vocabulary, r.code, r.name, r.contribution, ", ".join([*r.recorded_as, *r.timings])]
                for r in found.reasons
            ),
        )
    if not found.complete and found.own_codes is None:
        print("Only the top few codes of the top decile are stored. Give --omop or --fhir to see them all.")
    elif not found.complete:
        print("These do not add up to the published score: the record has changed since the run.")
