"""The Kaplan-Meier bootstrap beside a loop over lifelines, on the NAFLD cohort of R's survival package.

python -m benchmarks.validation.bootstrap nafld1.csv.gz
"""

import argparse
from time import perf_counter

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter

from phenorisk.scoring.validation.kaplan_meier import kaplan_meier

RESAMPLES = 10_000
DAYS = np.arange(0, 3653, 91)


def with_lifelines(time: np.ndarray, died: np.ndarray, resamples: int) -> np.ndarray:
    drawn = (np.random.default_rng(seed).integers(len(time), size=len(time)) for seed in range(resamples))
    curves = [KaplanMeierFitter().fit(time[rows], died[rows]).predict(DAYS) for rows in drawn]
    return np.quantile(curves, [0.025, 0.975], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument(
        "--peer-resamples", type=int, default=500, help="The loop's time is scaled from these."
    )
    given = parser.parse_args()
    cohort = pd.read_csv(given.file)
    for people in (300, 3000, len(cohort)):
        time, died = cohort.futime.to_numpy()[:people], cohort.status.to_numpy(bool)[:people]
        start = perf_counter()
        curve = kaplan_meier(1, time, died, DAYS, RESAMPLES, np.random.default_rng(0))
        middle = perf_counter()
        limits = with_lifelines(time, died, given.peer_resamples)
        ours, theirs = middle - start, (perf_counter() - middle) * RESAMPLES / given.peer_resamples
        apart = np.abs(limits - [curve.low, curve.high]).max() / (curve.high - curve.low).max()
        assert apart < 0.15, "The intervals differ by more than resampling explains."
        print(f"{people:6,} people: {ours:.2f} s, lifelines {theirs:.0f} s, {theirs / ours:.0f}x")


if __name__ == "__main__":
    main()
