"""The vectors drawn in two dimensions, as one page that needs no network."""

import base64
import json
import warnings
from importlib.resources import files

import numpy as np
from sklearn.decomposition import PCA

from phenorisk.embeddings.clustering import class_of
from phenorisk.embeddings.graph import Indices, Matrix
from phenorisk.embeddings.space import Space
from phenorisk.errors import InputError

# The paper's map, with the drugs themselves.
USUAL_VOCABULARIES = ("Phecode", "ATC", "RxNorm", "LOINC", "CPT4")
_MIN_POINTS = 5


def page(space: Space, rows: Indices, disease: int | None, seed: int) -> str:
    """The page holds the vectors, at 8 bits, so that it can shade by similarity to any of its codes."""
    if len(rows) < _MIN_POINTS:
        raise InputError(f"A map needs at least {_MIN_POINTS} codes, and there are {len(rows)}.")
    unit = space.unit[rows]
    rounded = np.round(127 * unit / np.maximum(np.abs(unit).max(axis=1, keepdims=True), 1e-9)).astype(np.int8)
    codes = [space.vectors.codes[row] for row in rows]
    data = {
        "codes": list(map(str, codes)),
        "names": [space.vectors.names[row] for row in rows],
        "vocabularies": [code.vocabulary for code in codes],
        "classes": list(map(class_of, codes)),
        "layouts": {
            name: layout.astype(float).round(3).tolist() for name, layout in _layouts(unit, seed).items()
        },
        "vectors": base64.b64encode(rounded.tobytes()).decode(),
        "chosen": None if disease is None else rows.tolist().index(disease),
    }
    script, template = (
        files(__package__).joinpath(f"atlas.{kind}").read_text("utf-8") for kind in ("js", "html")
    )
    # With no `<` in it, no name can end the element that holds the data.
    return template.replace("/*SCRIPT*/", script).replace(
        "/*DATA*/", json.dumps(data).replace("<", "\\u003c")
    )


def _layouts(unit: Matrix, seed: int) -> dict[str, Matrix]:
    flat = PCA(2, random_state=seed).fit_transform(np.pad(unit, ((0, 0), (0, 1))))
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        umap = UMAP(n_neighbors=min(30, len(unit) - 1), min_dist=0.3, init=flat, random_state=seed)
        return {"UMAP": umap.fit_transform(unit), "PCA": flat}
