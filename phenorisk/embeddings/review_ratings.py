"""What the ratings on returned sheets say: are the nearest codes rated above their controls?"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import ttest_ind

from phenorisk.embeddings.review_sheets import CONTROL, NEAREST
from phenorisk.embeddings.sources import read_columns
from phenorisk.errors import InputError

ALL = "all"


@dataclass(frozen=True)
class Verdict:
    """`related` is the share rated 1 or 2. The test is Welch's, two-sided, with Bonferroni's correction."""

    disease: str
    rated: int
    unrated: int
    mean_nearest: float | None
    mean_control: float | None
    related_nearest: float | None
    related_control: float | None
    p_adjusted: float | None


def analyse(key_file: Path, sheets: Sequence[Path]) -> list[Verdict]:
    """A code that several people rated counts once, at their mean."""
    key = read_columns(key_file, ("item", "disease", "group")).to_pylist()
    items = {row["item"] for row in key}
    ratings = defaultdict(list)
    for sheet in sheets:
        for item, rating in _ratings(sheet, items):
            ratings[item].append(rating)
    if not ratings:
        raise InputError("The sheets hold no ratings yet. Fill their column `rating` with -2 to 2.")
    diseases = list(dict.fromkeys(row["disease"] for row in key))
    verdicts = []
    for disease in [*diseases, ALL]:
        rows = [row for row in key if disease in (row["disease"], ALL)]
        nearest, control = (
            [
                float(np.mean(ratings[row["item"]]))
                for row in rows
                if row["group"] == group and row["item"] in ratings
            ]
            for group in (NEAREST, CONTROL)
        )
        verdicts.append(
            _verdict(disease, nearest, control, len(rows), 1 if disease == ALL else len(diseases))
        )
    return verdicts


def _ratings(sheet: Path, items: set[str]) -> Iterator[tuple[str, float]]:
    for number, row in enumerate(read_columns(sheet, ("item",), {"rating": ""}).to_pylist(), 1):
        if row["item"] not in items:
            raise InputError(f"{sheet}: the item in data row {number} is not in this review's key.")
        if written := row["rating"].replace("\N{MINUS SIGN}", "-"):
            if not (rating := re.fullmatch(r"([+-]?[012])([.,]0+)?", written)):
                raise InputError(
                    f"{sheet}: the rating in data row {number} is not a whole number from -2 to 2."
                )
            yield row["item"], float(rating[1])


def _verdict(disease: str, nearest: list[float], control: list[float], items: int, tests: int) -> Verdict:
    with warnings.catch_warnings(action="ignore"):
        figures = [
            *(np.mean(group) for group in (nearest, control)),
            *(np.mean(np.greater_equal(group, 1)) for group in (nearest, control)),
            np.minimum(ttest_ind(nearest, control, equal_var=False).pvalue * tests, 1),
        ]
    rated = len(nearest) + len(control)
    return Verdict(
        disease, rated, items - rated, *(None if np.isnan(value) else float(value) for value in figures)
    )
