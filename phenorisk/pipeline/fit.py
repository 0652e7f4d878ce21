"""The step that learns from the site: `tuned` weights, or the choice of k. Held-out people play no part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from phenorisk.progress import track
from phenorisk.scoring.model import Model, Site
from phenorisk.scoring.split import Split
from phenorisk.scoring.tuning.candidates import find_candidates
from phenorisk.scoring.tuning.top_k import choose_k
from phenorisk.scoring.tuning.tuned import CONTROLS_PER_CASE, tuned_model
from phenorisk.scoring.validation.design import FEWEST_CASES
from phenorisk.scoring.validation.findings import Findings, tally
from phenorisk.scoring.validation.samples import Sample, ScoredSample, draw, score_samples
from phenorisk.scoring.validation.study import Study

_AT_ONCE = 8
_UNFITTED = Findings(notes=["Too few cases to learn from, so this score keeps the embeddings' weights."])


@dataclass(frozen=True)
class Fitted:
    model: Model
    findings: Findings
    """About the fitting, not about how well the model works."""


Learner = Callable[[Model, Sample, ScoredSample], Fitted | None]


def tune(study: Study, site: Site, models: Sequence[Model], split: Split) -> list[Fitted]:
    """`models` are the standard ones."""
    candidates = find_candidates(site, models[0])

    def learn(model: Model, sample: Sample, scored: ScoredSample) -> Fitted | None:
        target = site.target(model.phenotype)
        tuned = target and tuned_model(
            study, model, candidates, site.vectors.unit([target])[0], sample, scored
        )
        return Fitted(tuned, Findings()) if tuned else None

    return _fit(study, models, split, learn, CONTROLS_PER_CASE, candidates.model)


def choose_top_k(study: Study, models: Sequence[Model], split: Split) -> list[Fitted]:
    def learn(model: Model, sample: Sample, scored: ScoredSample) -> Fitted:
        random = study.design.random(model.phenotype.id, "k")
        shorter, metrics = choose_k(model, sample.matched.sets, scored.matched, random)
        return Fitted(shorter, Findings(metrics=metrics))

    return _fit(study, models, split, learn, study.design.controls_per_case, None)


def _fit(
    study: Study, models: Sequence[Model], split: Split, learn: Learner, ratio: int, shared: Model | None
) -> list[Fitted]:
    fitted = {model.phenotype.id: Fitted(model, _UNFITTED) for model in models}
    for batch in track(study.batches(models, _AT_ONCE), "Learning from the site"):
        members = ~study.held_out(split)
        drawn = [(model, draw(study, model.phenotype, found, members, ratio)) for model, found in batch]
        drawn = [(model, sample) for model, sample in drawn if len(sample.matched.sets) >= FEWEST_CASES]
        scorers = [shared] if shared else [model for model, _ in drawn]
        scored = score_samples(study, scorers, [sample for _, sample in drawn])
        for (model, sample), seen in zip(drawn, scored, strict=True):
            # On matrices this small, BLAS threads only wait for each other.
            with threadpool_limits(1):
                learned = learn(model, sample, seen)
            if learned:
                size = Findings(metrics=[tally("fitted_cases", len(sample.matched.sets))])
                fitted[model.phenotype.id] = Fitted(
                    replace(learned.model, split=split), size + learned.findings
                )
    return list(fitted.values())
