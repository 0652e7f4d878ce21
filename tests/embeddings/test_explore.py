"""`embeddings similar`, `compose` and `review`, as typed. The ratings here are synthetic."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_ind

from phenorisk.embeddings.graph_files import read_graph
from phenorisk.embeddings.sources import node_table
from phenorisk.embeddings.vector_files import write_vectors
from phenorisk.vocabularies.codes import Code
from tests.embeddings.organs import members

POINTS = {
    ("Phecode", "242.1", "Graves' disease"): (1, 1, 0),
    ("Phecode", "242.2", "Toxic goiter"): (0, 1, 0),
    ("Phecode", "785", "Abdominal pain"): (0, 0, 1),
    ("ICD9CM", "785", "Heart symptoms"): (1, 0, 1),
    ("ICD9CM", "785.1", "Palpitations"): (2, 0, 0),
    ("ICD9CM", "785.2", "Murmurs"): (0, 0, 1),
    ("ICD9CM", "240.9", "Goiter"): (0, 2, 0),
    ("RxNorm", "6835", "methimazole"): (3, 2, 0),
}


@pytest.fixture
def ask(cli):
    nodes = node_table((Code(vocabulary, code), name) for vocabulary, code, name in POINTS)
    write_vectors(nodes, np.array(list(POINTS.values()), np.float32), Path())
    return lambda *arguments: cli("embeddings", *arguments, "--embeddings", "vectors.parquet")


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("242.10", "Graves' disease"),
        ("graves", "Graves' disease"),
        ("785", "Abdominal pain"),
        ("icd9cm:7851", "Palpitations"),
        ("ICD9CM:785.19", "Palpitations"),
        ("GOITER", "Goiter"),
    ],
)
def test_a_query_is_a_code_or_a_name(ask, query, name):
    assert ask("similar", query, "--json").json["query"]["name"] == name


def test_similar_ranks_by_cosine_across_vocabularies(ask):
    best = ask("similar", "242.1", "--limit", 1, "--json").json["similar"]
    assert [(row["code"], row["cosine"]) for row in best] == [("6835", pytest.approx(5 / 26**0.5))]
    assert "methimazole" not in ask("similar", "242.1", "--vocabulary", "icd9").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("similar", "toxic goitre"), "toxic goiter"),
        (("similar", ""), "No code or name"),
        (("similar", "242.1", "--vocabulary", "LOINC"), "No LOINC code"),
        (("compose", "785.1"), "--disease"),
        (("review", "--disease", "242.1", "--out", "review"), "--graph"),
        (("map", "--vocabulary", "RxNorm", "--out", "map.html"), "at least 5 codes"),
    ],
)
def test_refusals(ask, arguments, cause):
    refused = ask(*arguments)
    assert refused.code == 2 and cause in refused.err


def test_compose_and_its_three_perturbations(ask):
    arguments = ("compose", "785.1", "goiter", "--disease", "242.1", "--seed", 1)
    (result,) = ask(*arguments, "--json").json["diseases"]
    half = 0.5**0.5
    assert result["alone"] == pytest.approx([half, half]) and result["curve"] == pytest.approx([half, 1])
    assert result["sibling_diseases"] == {"Phecode:242.2": pytest.approx([0, half])}
    assert {round(curve[0], 3) for curve in result["sibling_symptoms"]} == {0.707, 0}
    assert (
        np.shape(result["random_symptom"]) == (10, 2)
        and max(curve[1] for curve in result["random_symptom"]) < 1
    )
    assert "ICD9CM:240.9 Goiter" in ask(*arguments).out


def rows_of(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def rate(sheet, rating_of):
    rows = [row | {"rating": rating_of(row)} for row in rows_of(sheet)]
    with sheet.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def review(cli, small_embeddings):
    def run(*options):
        return cli(
            "embeddings", "review", "--embeddings", small_embeddings, "--out", "review", "--json", *options
        )

    return run


DISEASE = members("lung")[0][0]


def test_sheets_are_blind_unlinked_and_degree_matched(review, small_embeddings):
    (sheet,) = review("--disease", DISEASE, "--vocabulary", "RxNorm").json["sheets"]
    graph, key = read_graph(small_embeddings)[0], rows_of("review/key.csv")
    assert Counter(row["group"] for row in key) == {"nearest": 20, "control": 20}
    assert [row["group"] for row in key[:20]].count("nearest") not in (0, 20)
    assert all(
        list(row) == ["item", "disease", "code", "name", "rating"] and not row["rating"]
        for row in rows_of(sheet)
    )
    degrees = {"nearest": [], "control": []}
    for row in key:
        node = graph.row[Code(*row["code"].split(":"))]
        assert not graph.adjacency[graph.row[DISEASE], node]
        degrees[row["group"]].append(graph.degree[node])
    assert np.abs(np.sort(degrees["nearest"]) - np.sort(degrees["control"])).mean() < 0.5
    assert "may hold ratings" in review("--disease", DISEASE).err


def test_ratings_are_analysed(review):
    sheet = Path(review("--disease", DISEASE).json["sheets"][0])
    assert "no ratings yet" in review("--ratings", "review").err
    groups = {"nearest": [2, 1] * 10, "control": [-2, 0, -1, 1] * 5}
    left = {group: iter(ratings) for group, ratings in groups.items()}
    group_of = {row["item"]: row["group"] for row in rows_of("review/key.csv")}
    rate(sheet, lambda row: next(left[group_of[row["item"]]]))
    verdict = review("--ratings", "review").json["diseases"][0]
    assert list(verdict.values())[1:] == pytest.approx(
        [40, 0, 1.5, -0.5, 1, 0.25, ttest_ind(*groups.values(), equal_var=False).pvalue]
    )


def test_a_rating_off_the_scale_is_refused(review):
    sheet = Path(review("--disease", DISEASE).json["sheets"][0])
    rate(sheet, lambda row: 3)
    refused = review("--ratings", sheet)
    assert refused.code == 2 and sheet.name in refused.err and "-2 to 2" in refused.err


def test_a_name_is_never_a_formula(cli, small_graph):
    graph = read_graph(small_graph)[0]
    nodes = node_table((code, "=1+1") for code in graph.codes)
    write_vectors(nodes, np.random.default_rng(0).random((len(graph), 4), np.float32), Path())
    options = (
        "--embeddings",
        "vectors.parquet",
        "--graph",
        small_graph,
        "--disease",
        DISEASE,
        "--out",
        "review",
    )
    (sheet,) = cli("embeddings", "review", *options, "--json").json["sheets"]
    assert {row["name"] for row in rows_of(sheet)} == {"'=1+1"}
