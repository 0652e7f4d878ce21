"""Counts, formulas and fitted scores on the same matched sets of held-out people, over many phenotypes.

python -m benchmarks.validation.discrimination --omop FOLDER [--embeddings PATH]
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
from scipy.stats import bootstrap
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold

from phenorisk.pipeline.build import Built, build
from phenorisk.pipeline.extract import extract
from phenorisk.pipeline.fit import tune
from phenorisk.pipeline.knowledge import read_knowledge
from phenorisk.pipeline.settings import Settings
from phenorisk.pipeline.shards import Population
from phenorisk.scoring.lookback import Timing, Window
from phenorisk.scoring.model import Model
from phenorisk.scoring.split import Split
from phenorisk.scoring.tuning.candidates import Candidates, find_candidates
from phenorisk.scoring.tuning.tuned import CONTROLS_PER_CASE
from phenorisk.scoring.validation.diagnoses import Diagnoses, most_people
from phenorisk.scoring.validation.discrimination import wins
from phenorisk.scoring.validation.matched_sets import Matched
from phenorisk.scoring.validation.observations import observe
from phenorisk.scoring.validation.samples import draw
from phenorisk.scoring.validation.study import Study
from phenorisk.vocabularies.phenotypes import Phenotypes

REGRESSIONS = ["regression, window", "regression, all history"]
SCORES = ["count, window", "count, all history", "paper", "standard", *REGRESSIONS, "tuned"]


@dataclass(frozen=True)
class Row:
    name: str
    fitted_cases: int
    held_out_cases: int
    concordance: dict[str, float]


def built_for(settings: Settings, work: Path) -> tuple[Built, dict[str, Model]]:
    """The standard models of every phenotype, and the paper's by id."""
    snapshot, knowledge = extract(settings, work), read_knowledge(settings)
    window = Window(settings.lookback_years, settings.inactive_days)
    population = Population(snapshot, snapshot.manifest.events_end + timedelta(days=1), window)
    everything = Phenotypes().select(["all"])
    standard, paper = (
        build(settings.model_copy(update={"method": method}), population, knowledge, everything, {}, work)
        for method in ("standard", "paper")
    )
    return standard, {model.phenotype.id: model for model in paper.models}


def commonest(built: Built, count: int) -> list[Model]:
    """By the number of people alone. No two share a code, and the narrower of two that overlap is taken."""
    index, uses = built.study.index, built.site.uses
    taken: set[int] = set()
    distinct = []
    for model in sorted(built.models, key=lambda m: (len(index.own(m.phenotype)), -len(m.phenotype.id))):
        own = index.own(model.phenotype)
        if most_people(model.phenotype, index, uses) >= 100 and taken.isdisjoint(own):
            taken |= own
            distinct.append(model)
    return sorted(distinct, key=lambda model: -most_people(model.phenotype, index, uses))[:count]


def regression(study: Study, candidates: Candidates, model: Model, timing: Timing, fitted: Matched) -> Model:
    """Ridge logistic regression on the codes, with its penalty cross-validated, on tuned's own sets."""
    (seen,) = observe(study, [candidates.model], [(0, fitted.members)])
    columns = [i for i, feature in enumerate(candidates.model.features) if feature.timing is timing]
    search = GridSearchCV(
        LogisticRegression(solver="liblinear", intercept_scaling=10),
        {"C": [0.003, 0.01, 0.03, 0.1, 0.3, 1]},
        scoring="neg_log_loss",
        cv=list(GroupKFold(4).split(fitted.sets.number, groups=fitted.sets.number)),
    )
    features = seen.features[:, columns].astype(float)
    features.indices, features.indptr = features.indices.astype(np.int32), features.indptr.astype(np.int32)
    weights = search.fit(features, fitted.sets.is_case).best_estimator_.coef_[0]
    listed = (replace(candidates.model.features[i], weight=w) for i, w in zip(columns, weights, strict=True))
    return replace(model, features=tuple(listed))


def compare(built: Built, paper: dict[str, Model], chosen: list[Model], split: Split) -> Iterator[Row]:
    study, candidates = built.study, find_candidates(built.site, chosen[0])
    tuned = {one.model.phenotype.id: one.model for one in tune(study, built.site, chosen, split)}
    held_out = study.held_out(split)

    def row(model: Model, diagnoses: Diagnoses) -> Row:
        phenotype = model.phenotype
        fitted = draw(study, phenotype, diagnoses, ~held_out, CONTROLS_PER_CASE).matched
        judged = draw(study, phenotype, diagnoses, held_out, study.design.controls_per_case).matched
        peers = [regression(study, candidates, model, t, fitted) for t in (Timing.WINDOW, Timing.EVER)]
        models = [paper[phenotype.id], model, *peers, tuned[phenotype.id]]
        seen = observe(study, models, [(number, judged.members) for number in range(len(models))])
        counts = [seen[0].code_count, seen[3].other_counts[:, 0]]
        tallies = (wins(judged.sets, score) for score in [*counts, *(one.score for one in seen)])
        found = {name: won.sum() / pairs.sum() for name, (won, pairs) in zip(SCORES, tallies, strict=True)}
        return Row(str(phenotype), len(fitted.sets), len(judged.sets), found)

    for batch in study.batches(chosen, len(chosen)):
        yield from (row(*pair) for pair in batch if tuned[pair[0].phenotype.id].method == "tuned")


def summarise(title: str, rows: list[Row]) -> None:
    """Intervals resample the phenotypes, with all scores of a phenotype kept together."""
    if len(rows) < 2:
        return
    lift = {name: np.array([row.concordance[name] for row in rows]) - 0.5 for name in SCORES}

    def shown(statistic, *names: str) -> str:
        columns = [lift[name] for name in names]
        low, high = bootstrap(columns, statistic, paired=True, method="percentile", rng=0).confidence_interval
        return f"{statistic(*columns):.3f} ({low:.3f} to {high:.3f})"

    print(f"\n{title}: {len(rows)} phenotypes")
    for name in SCORES:
        print(f"  {name:34} {shown(lambda x: x.mean() + 0.5, name)}")
    for name in REGRESSIONS:
        print(f"  {'tuned - ' + name:34} {shown(lambda x, y: (x - y).mean(), 'tuned', name)}")
    print(
        f"  {'lift of tuned / lift of paper':34} {shown(lambda x, y: x.mean() / y.mean(), 'tuned', 'paper')}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--omop", required=True)
    parser.add_argument("--embeddings", type=Path)
    parser.add_argument("--phenotypes", type=int, default=150)
    parser.add_argument("--gap-days", type=int, default=180)
    parser.add_argument("--seed", type=int, default=0, help="Of the split into fitted and held-out people.")
    given = parser.parse_args()
    settings = Settings(omop=given.omop, embeddings=given.embeddings, gap_days=given.gap_days)
    with tempfile.TemporaryDirectory() as work:
        built, paper = built_for(settings, Path(work))
        chosen = commonest(built, given.phenotypes)
        rows = list(compare(built, paper, chosen, Split(given.seed, settings.held_out_share)))
    print(f"{'phenotype':44} fitted judged  {' | '.join(SCORES)}")
    for row in rows:
        figures = " ".join(f"{value:.3f}" for value in row.concordance.values())
        print(f"{row.name[:44]:44} {row.fitted_cases:6} {row.held_out_cases:6}  {figures}")
    summarise("The 30 commonest", rows[:30])
    summarise("Fitted to under 200 cases", [row for row in rows if row.fitted_cases < 200])
    summarise("All", rows)


if __name__ == "__main__":
    main()
