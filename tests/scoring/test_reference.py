import numpy as np
import pytest

from phenorisk.scoring import reference
from phenorisk.scoring.reference import build_reference


def exact(scores):
    return 100 * np.searchsorted(np.sort(scores), scores) / len(scores)


@pytest.mark.parametrize(
    ("people", "error", "adjusted_error"), [(100_000, 0, 0), (400_000, 0.01, 0.2), (2_100_000, 0.01, 0.2)]
)
def test_percentiles_are_exact_or_within_the_stated_error(people, error, adjusted_error):
    random = np.random.default_rng(people)
    # A third tie at zero and a tenth at one value, as people with no feature or one common feature do.
    scores = np.round(random.gamma(2, 2, people) * 2**26) / 2**26
    scores = np.where(random.random(people) < 0.33, 0, np.where(random.random(people) < 0.15, 0.5, scores))
    band = random.choice(3, people, p=[0.7, 0.298, 0.002])
    cells = (band * 1024 + 5).astype(np.uint16)
    shards = list(zip(np.array_split(scores, 21), np.array_split(cells, 21), strict=True))
    built = build_reference(lambda: shards)
    overall, adjusted = built.percentiles(scores, cells)

    gap = overall - exact(scores)
    assert gap.min() >= -1e-9 and gap.max() <= error + 1e-9
    assert overall.max() < 100 and not overall[scores == 0].any()
    for number in range(3):
        gap = adjusted[band == number] - exact(scores[band == number])
        assert gap.min() >= -1e-9 and gap.max() <= adjusted_error + 1e-9
    if error:
        assert len(built.groups[0].knots) <= 2 * reference.STEPS + 1


def test_a_score_outside_the_reference_gets_the_share_below_it():
    built = build_reference(lambda: [(np.array([1.0, 1.0, 2.0, 4.0]), np.zeros(4, np.uint16))])
    overall, adjusted = built.percentiles(np.array([9.0, 0.0, 1.5, 1.0]), np.full(4, 2000, np.uint16))
    assert overall.tolist() == adjusted.tolist() == [100, 0, 50, 0]
