"""A small synthetic graph with a known answer: groups of codes that are linked and named alike."""

from itertools import product
from pathlib import Path

import numpy as np

from phenorisk.embeddings.graph import Graph, numbered
from phenorisk.embeddings.simplify import tidied
from phenorisk.embeddings.sources import Source, all_links, node_table
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.links import ASSOCIATED, MAPS_TO, link_table

WORDS = {
    "circulatory system": "heart",
    "digestive": "bowel",
    "respiratory": "lung",
    "genitourinary": "kidney",
}
SIZE = 20


def members(word):
    """A group's phecodes, drugs and findings. Only the phecodes are real codes."""
    category = next(name for name in WORDS if WORDS[name] == word)
    real = [code for code, entry in phecodes.catalogue().items() if entry.category == category]
    start = 1000 * (1 + list(WORDS.values()).index(word))
    return (
        [Code("Phecode", code) for code in real[:SIZE]],
        [Code("RxNorm", str(start + number)) for number in range(SIZE)],
        [Code("SNOMED", str(100 * start + number)) for number in range(SIZE)],
    )


def source() -> Source:
    random, names, links = np.random.default_rng(0), [], []
    for word in WORDS.values():
        diseases, drugs, findings = members(word)
        names += [(code, f"{word} disease {code.code}") for code in diseases]
        # A drug's name says nothing, so only its edges can place it.
        names += [(code, "".join(random.choice(list("abcdefghijklmnop"), 9))) for code in drugs]
        names += [(code, f"{word} finding {code.code}") for code in findings]
        pairs = [pair for pair in product(drugs, diseases) if random.random() < 0.4]
        links += [
            link_table(pairs[::2], ASSOCIATED, "formulary"),
            link_table(pairs[1::2], ASSOCIATED, "labels"),
            link_table(zip(findings, diseases, strict=True), MAPS_TO, "map"),
        ]
    return Source(node_table(names), all_links(links))


def graph() -> Graph:
    """Without the built-in maps, so that it trains in a second or two."""
    made = source()
    return tidied(Graph(made.nodes, numbered(made.nodes, made.links), all_links([])))


def write_rows(path, header, rows, separator="\t"):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in [header.split(" "), *rows]))
    return path


def write_nodes(path, rows):
    return write_rows(path, "vocabulary code name", rows)


def write_edges(path, rows):
    return write_rows(path, "vocabulary_1 code_1 vocabulary_2 code_2 relation", rows)
