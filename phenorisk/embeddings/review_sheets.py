"""Blinded sheets on which clinicians rate a disease's nearest codes among degree-matched controls."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from phenorisk.embeddings.folders import write_file
from phenorisk.embeddings.graph import Graph, Indices
from phenorisk.embeddings.space import Space
from phenorisk.errors import InputError

KEY_FILE = "key.csv"
SHEETS_FOLDER = "sheets"
NEAREST, CONTROL = "nearest", "control"
PER_GROUP = 20
_RUBRIC = """\
Each sheet lists codes for one disease. In the column `rating`, say how closely each code is related to it:

   2  highly related
   1  related
   0  unsure, or the code is too broad to say
  -1  probably unrelated
  -2  unrelated

Leave the column `item` as it is, and save the sheet as CSV.
"""


def write_sheets(
    space: Space, graph: Graph, diseases: Sequence[int], among: Indices, out: Path, seed: int
) -> list[Path]:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and may hold ratings. Give a new --out.")
    random, key, sheets = np.random.default_rng(seed), [], {}
    for disease in diseases:
        groups = _chosen(space, graph, disease, among, random)
        target, rows = space.vectors.codes[disease], []
        for row in random.permutation(list(groups)):
            code = space.vectors.codes[row]
            # Not a number, so that a spreadsheet leaves it alone; and of this pair alone, so that a sheet
            # read with another review's key is not misread.
            item = "item-" + hashlib.sha256(f"{target} {code}".encode()).hexdigest()[:10]
            rows.append(
                [item, f"{target} {space.vectors.names[disease]}", code, space.vectors.names[row], ""]
            )
            key.append([item, target, code, groups[row]])
        name = re.sub(r"[^\w.]", "-", str(target))
        sheets[out / SHEETS_FOLDER / f"{name}.csv"] = _csv(
            ["item", "disease", "code", "name", "rating"], rows
        )
    for file, content in sheets.items():
        write_file(file, content)
    write_file(out / SHEETS_FOLDER / "instructions.txt", _RUBRIC.encode())
    write_file(out / KEY_FILE, _csv(["item", "disease", "code", "group"], key))
    return list(sheets)


def _chosen(
    space: Space, graph: Graph, disease: int, among: Indices, random: np.random.Generator
) -> dict[int, str]:
    """Codes that share an edge with the disease are left out: the model was told of those."""
    node = np.array([graph.row.get(code, -1) for code in space.vectors.codes])
    linked = graph.adjacency[[node[disease]]].indices if node[disease] >= 0 else []
    named = np.array([bool(space.vectors.names[row]) for row in among])
    among = among[named & ~np.isin(node[among], linked) & (among != disease)]
    if len(among) < 2 * PER_GROUP:
        raise InputError(
            f"A sheet needs {2 * PER_GROUP} named codes not linked to the disease; there are {len(among)}."
        )
    degree = np.where(node >= 0, graph.degree[node], 0)
    ranked = among[np.argsort(-space.unit[among] @ space.unit[disease], kind="stable")]
    groups, pool = dict.fromkeys(ranked[:PER_GROUP].tolist(), NEAREST), random.permutation(ranked[PER_GROUP:])
    for row in ranked[:PER_GROUP]:
        unlike = np.abs(degree[pool] - degree[row]) + 10**9 * (
            space.vocabulary[pool] != space.vocabulary[row]
        )
        groups[int(pool[unlike.argmin()])] = CONTROL
        pool = np.delete(pool, unlike.argmin())
    return groups


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A cell that a spreadsheet would run as a formula is marked as text."""
    stream = io.StringIO()
    guarded = ([re.sub(r"^(?=\s*[=+\-@])", "'", str(cell)) for cell in row] for row in rows)
    csv.writer(stream, quoting=csv.QUOTE_ALL).writerows([header, *guarded])
    return stream.getvalue().encode("utf-8-sig")
