"""The default recipe beside the untrained baselines, over several seeds, as a Markdown table.

    python -m benchmarks.embeddings.quality GRAPH [--stays FILE] [--hide-source NAME ...] [--seeds 0 1 2]

The baselines are those of `embeddings evaluate`, in phenorisk/embeddings/baselines.py.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from phenorisk.pipeline.embed import train_embeddings
from phenorisk.pipeline.embed_judge import evaluate
from phenorisk.pipeline.settings import Settings


def findings(seed: int, options: dict) -> list:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "embeddings")
        settings = Settings(seed=seed, out=out, embeddings=out, **options)
        train_embeddings(settings)
        return evaluate(settings)["findings"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("graph")
    parser.add_argument("--stays")
    parser.add_argument("--hide-source", nargs="+")
    parser.add_argument("--name-encoder")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = vars(parser.parse_args())
    table = defaultdict(lambda: defaultdict(list))
    for seed in options.pop("seeds"):
        for finding in findings(seed, options):
            print(seed, finding, file=sys.stderr, flush=True)
            for name, scores in finding.scores.items():
                for metric, value in scores.items():
                    table[finding.test, metric][name].append(value)
    names = list(next(iter(table.values())))
    print("| test | metric |", " | ".join(names), "|\n" + "|---" * (2 + len(names)) + "|")
    for (test, metric), values in table.items():
        cells = (f"{np.mean(values[name]):.3f} ± {np.std(values[name]):.3f}" for name in names)
        print(f"| {test} | {metric} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
