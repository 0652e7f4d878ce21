import numpy as np

from phenorisk.scoring.model import on_grid
from phenorisk.scoring.reference import build_reference
from phenorisk.scoring.reference_shelf import ReferenceShelf
from phenorisk.scoring.strata import CELLS


def test_it_ranks_as_each_reference_does():
    rng, shelf, references = np.random.default_rng(0), ReferenceShelf(None), []
    cells = rng.integers(CELLS, size=12).astype(np.uint16)
    for people in (0, 1, 50, 3000, 120_000):
        scored = [(on_grid(rng.normal(size=people).round(3)), rng.choice(cells, people))]
        references.append(build_reference(lambda scored=scored: scored))
        shelf.add(references[-1])
    shelf.close()
    for _ in range(200):
        scores, cell = on_grid(3 * rng.normal(size=5).round(3)), rng.choice(cells, 1)
        expected = [one.percentiles(scores[[i]], cell) for i, one in enumerate(references)]
        np.testing.assert_array_equal(shelf.percentiles(scores, cell[0]), np.hstack(expected))
