"""Every check, with its default thresholds. Each measures something of which less is better."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Rule:
    meaning: str
    warn_above: float = inf
    fail_above: float = inf
    is_drift: bool = False


# Where OHDSI's Data Quality Dashboard has the same check, its threshold is the one that warns.
RULES = {
    "unknown_person": Rule("share of a table's events whose person is unknown", 0, 0.25),
    "person_left_out": Rule("share of people with no usable id, birth or death date", 0, 0.25),
    "person_repeated": Rule("share of rows that repeat a person", 0),
    "source_id_unusable": Rule("share of people whose source_id is missing or shared", 0),
    "undated": Rule("share of a table's events with no date, or one before birth", 0.01, 0.25),
    "after_death": Rule("share of a table's events over 60 days after death", 0.01),
    "future_days": Rule("days from today to the last event", 1),
    "stale_days": Rule("days from the end of the events to the date asked for, or else today", 45),
    "sex_unknown": Rule("share of people of unknown sex", 0.05),
    "age_implausible": Rule("share of people who would be over 120", 0.01),
    "unmapped": Rule("share of a domain's events that map to no known code", 0.05),
    "people_lost": Rule("fall in the source's people since the last run", 0.01, 0.1, is_drift=True),
    "deaths_lost": Rule("fall in recorded deaths since the last run", 0.01, 0.1, is_drift=True),
    "events_lost": Rule("fall in a domain's events since the last run", 0.01, 0.1, is_drift=True),
    "mapping_lost": Rule("fall in a domain's mapped share since the last run", 0.02, 0.1, is_drift=True),
    "cohort_lost": Rule("fall in a limiting cohort's size since the last run", 0.1, 0.4, is_drift=True),
    "rows_wrong": Rule("rows that are missing, repeated or not expected", fail_above=0),
    "values_wrong": Rule("rows with a value that is not finite, or out of range", fail_above=0),
    "scored_lost": Rule("fall in `scored` people since the last run", 0.05, 0.2, is_drift=True),
    "diagnosed_lost": Rule("fall in `diagnosed` people since the last run", 0.05, 0.2, is_drift=True),
    "mean_shift": Rule("move of the mean score since the last run, in SDs", 0.1, 0.3, is_drift=True),
    "spread_shift": Rule("change in the scores' SD since the last run", 0.1, 0.3, is_drift=True),
}


@dataclass(frozen=True)
class Observation:
    rule: str
    subject: str
    """A table, domain, cohort or phenotype; empty for the whole source."""
    value: float
    size: float = inf
    """How many people or events it rests on. Too few can only warn."""
