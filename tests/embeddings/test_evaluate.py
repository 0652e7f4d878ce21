"""`embeddings evaluate`, as typed."""

from pathlib import Path

import numpy as np
import pytest

from phenorisk.embeddings.cooccurrence import as_recorded, cooccurring, read_stays
from phenorisk.vocabularies.codes import Code
from tests.embeddings.organs import WORDS, members, write_rows

PAIRS = "vocabulary_1 code_1 vocabulary_2 code_2"


@pytest.fixture
def evaluate(cli, small_embeddings):
    return lambda *options: cli("embeddings", "evaluate", "--embeddings", small_embeddings, *options)


def by_test(outcome):
    return {finding["test"]: finding for finding in outcome.json["findings"]}


def test_hidden_edges_and_clusters_beside_the_baselines(evaluate):
    found = by_test(evaluate("--hide-source", "labels", "--json"))
    assert list(found) == ["clustering: Phecode", "held-out associations", "hidden source: labels"]
    assert all(
        list(each["scores"]) == ["trained", "smoothed noise", "names", "spectral+names"]
        for each in found.values()
    )
    assert found["clustering: Phecode"]["scores"]["trained"]["ari"] > 0.9
    for test in list(found)[1:]:
        scores = found[test]["scores"]
        # A sixth of the decoys are of the anchor's own group, so far more than this would mean a leak.
        assert 0.8 < scores["trained"]["auc"] < 0.97 and scores["names"]["auc"] < 0.65


def test_related_pairs_and_code_lists(evaluate):
    pairs = [(*a, *b) for word in WORDS.values() for a, b in zip(*members(word)[1:], strict=True)]
    write_rows("pairs.tsv", PAIRS, [*pairs, ("RxNorm", "1", "SNOMED", "2")])
    diseases, drugs, _ = members("heart")
    write_rows("lists.tsv", "phecode vocabulary code", [(diseases[0].code, *drug) for drug in drugs])
    options = ("--no-retrain", "--pairs", "pairs.tsv", "--code-lists", "lists.tsv")
    found = by_test(evaluate(*options, "--json"))
    assert (found["pairs: pairs.tsv"]["n"], found["pairs: pairs.tsv"]["left_out"]) == (80, 1)
    assert found["pairs: pairs.tsv"]["scores"]["trained"]["auc"] > 0.8
    listed = found[f"code list: {diseases[0]}"]["scores"]
    assert listed["trained"]["p_adjusted"] < 1e-6 < listed["names"]["p_adjusted"]
    assert "Skipped held-out associations" in evaluate(*options).out


def test_bare_vectors_are_judged_without_retraining(cli, small_embeddings):
    judged = cli("embeddings", "evaluate", "--embeddings", small_embeddings / "vectors.parquet", "--json")
    assert list(by_test(judged)) == ["clustering: Phecode"] and "no recipe" in judged.json["skipped"][0]


def test_only_codes_that_meet_beyond_chance_are_pairs():
    random = np.random.default_rng(0)
    pairs, others = [("4280", "5859"), ("25000", "25001")], ["4019", "2724", "311", "496"]
    stays = [(*pairs[stay % 2], "") for stay in range(400)]
    stays += [(*random.choice(others, 2, replace=False), "") for _ in range(500)]
    read = read_stays(write_rows("stays.csv", "dx01 dx02 dx_adm", stays, ","), "ICD9CM")
    rows, trials = cooccurring(read, {code: row for row, code in enumerate(read.codes)}, as_recorded, 0)
    assert {read.codes[row] for row in rows[trials.anchor]} == {
        Code("ICD9CM", "428.0"),
        Code("ICD9CM", "585.9"),
    }


@pytest.mark.parametrize(
    ("option", "header", "row", "cause"),
    [
        ("--pairs", PAIRS, ("RxNorm", "1", "RxNorm", "2"), "no pair"),
        ("--code-lists", "phecode vocabulary code", ("999", "RxNorm", "1000"), "no vector for Phecode:999"),
        ("--stays", "dx1 dx2", ("4280", "5859"), "too few stays"),
        ("--hide-source", "x", ("x",), "formulary, labels, map"),
    ],
)
def test_what_cannot_be_tested_is_refused(evaluate, option, header, row, cause):
    refused = evaluate(option, write_rows("given.tsv", header, [row]))
    assert refused.code == 2 and cause in refused.err


@pytest.mark.real_data
def test_real_discharges(cli, real_data, devgraph_embeddings):
    stays = Path(real_data, "omop/nhds_2010/nhds2010.csv.gz")
    found = by_test(
        cli(
            "embeddings",
            "evaluate",
            "--embeddings",
            devgraph_embeddings,
            "--no-retrain",
            "--stays",
            stays,
            "--json",
        )
    )
    assert {"clustering: Phecode", "clustering: ATC"} <= set(found)
    for level in ("phecodes", "codes"):
        scores = found[f"co-occurrence: {level}"]["scores"]
        assert scores["trained"]["auc"] > scores["names"]["auc"] > 0.5
