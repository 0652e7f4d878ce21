"""The step that judges scorecards on the site's own patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from phenorisk.progress import track
from phenorisk.scoring.scorecard import Scorecard
from phenorisk.scoring.validation.design import FEWEST_CASES
from phenorisk.scoring.validation.findings import Findings, Verdict
from phenorisk.scoring.validation.matched_sets import MatchedCohort
from phenorisk.scoring.validation.samples import draw, score_samples
from phenorisk.scoring.validation.study import Study

# Phenotypes that share a pass over the events. Their cohorts are in memory together.
_AT_ONCE = 32
_RARE = Findings(notes=[f"Under {FEWEST_CASES} people have any of its codes."])


@dataclass(frozen=True)
class Validation:
    """The dictionaries are by phenotype id."""

    scorecards: list[Scorecard]
    """The ones to publish: a calibration that passed its check is marked so, which changes the id."""
    findings: dict[str, Findings]
    cohorts: dict[str, MatchedCohort]
    landmark: str | None

    def with_fitting(self, fitting: Sequence[Findings]) -> "Validation":
        pairs = zip(self.findings.items(), fitting, strict=True)
        return replace(self, findings={id_: found + fitted for (id_, found), fitted in pairs})


def unvalidated(scorecards: Sequence[Scorecard]) -> Validation:
    findings = {card.model.phenotype.id: Findings(Verdict.NOT_VALIDATED) for card in scorecards}
    return Validation(list(scorecards), findings, {}, None)


def validate(study: Study, scorecards: Sequence[Scorecard], *, keep_cohorts: bool = False) -> Validation:
    # Imported here, since statsmodels and scikit-learn take seconds that other commands need not wait.
    from phenorisk.scoring.validation.assessment import assess
    from phenorisk.scoring.validation.verdict import with_verdicts

    by_id = {scorecard.model.phenotype.id: scorecard for scorecard in scorecards}
    found, cohorts, landmark = dict.fromkeys(by_id, _RARE), {}, None
    ratio = study.design.controls_per_case
    for batch in track(study.batches([card.model for card in scorecards], _AT_ONCE), "Validating"):
        models, landmark = [model for model, _ in batch], study.landmark.description
        samples = [draw(study, m.phenotype, dates, study.held_out(m.split), ratio) for m, dates in batch]
        for model, sample, scored in zip(models, samples, score_samples(study, models, samples), strict=True):
            found[model.phenotype.id] = assess(study, by_id[model.phenotype.id], sample, scored)
            if keep_cohorts:
                members = sample.matched.members
                person_id = study.people.person_id[members.person]
                cohorts[model.phenotype.id] = MatchedCohort(
                    person_id, members.day, sample.matched.sets.is_case
                )
    checked = [_checked(scorecard, found[id_]) for id_, scorecard in by_id.items()]
    return Validation(checked, with_verdicts(found), cohorts, landmark)


def _checked(scorecard: Scorecard, findings: Findings) -> Scorecard:
    if not (calibration := scorecard.model.calibration):
        return scorecard
    calibration = replace(calibration, checked=bool(findings.overall("calibration_passed").value))
    return replace(scorecard, model=replace(scorecard.model, calibration=calibration))
