"""`graph build` and `graph export`, as typed."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from torch_geometric.data import HeteroData

from phenorisk.embeddings.graph_files import read_graph
from phenorisk.pipeline.embed_graph import build_graph
from phenorisk.pipeline.settings import Settings
from phenorisk.vocabularies import phecodes
from phenorisk.vocabularies.codes import Code
from tests.embeddings.organs import write_edges, write_nodes, write_rows

NODES = [
    ("RxNorm", "6809", "metformin"),
    ("RxNorm", "861007", "metformin 500 MG Oral Tablet"),
    ("RxNorm", "593411", "sitagliptin"),
    ("RxNorm", "861769", "metformin / sitagliptin"),
    ("NDC", "0093-1048-01", ""),
    ("ATC", "A10BA", "Biguanides"),
    ("ATC", "A10BA02", "metformin"),
    ("SNOMED", "11", "Kidney failure"),
    ("SNOMED", "12", "kidney  FAILURE"),
    ("SNOMED", "13", "Kidney failure"),
    ("SNOMED", "21", "Thirst"),
    ("SNOMED", "22", "Polydipsia"),
    ("SNOMED", "22", "Thirst"),
    ("LOINC", "LP1-1", "Prostate"),
    ("LOINC", "LP2-2", "Prostate"),
    ("LOINC", "1-1", "Glucose"),
    ("LOINC", "2-2", "Glucose"),
    ("CPT4", "00001", "Biopsy"),
    ("CPT4", "00002", "Biopsy"),
    ("ICD10CM", "t37.3x5s", ""),
    ("ICD10CM", "T37.3X5S", "Adverse effect"),
    ("ICD10CM", "N18.39", "A stage of a later release"),
]
EDGES = [
    ("RxNorm", "861007", "RxNorm", "6809", "maps_to"),
    ("NDC", "00093104801", "RxNorm", "861007", "maps_to"),
    ("RxNorm", "861769", "RxNorm", "6809", "maps_to"),
    ("RxNorm", "861769", "RxNorm", "593411", "maps_to"),
    ("RxNorm", "861007", "Phecode", "256.4", "associated"),
    ("RxNorm", "861769", "Phecode", "401.1", "associated"),
    ("RxNorm", "6809", "ATC", "A10BA02", "is_a"),
    ("ATC", "A10BA02", "ATC", "A10BA", "is_a"),
    ("SNOMED", "11", "Phecode", "585.3", "maps_to"),
    ("SNOMED", "12", "Phecode", "585.3", "maps_to"),
    ("LOINC", "LP2-2", "Phecode", "185", "associated"),
    ("Phecode", "185", "LOINC", "LP2-2", "associated"),
    ("ICD10CM", "E11.9", "Phecode", "250.2", "maps_to"),
]
PHEMAP = [
    ("250.20", "6809", "RXNORM", "Metformin", "12.5"),
    ("8.0", "LP9-9", "LNC", "Stool", "1e-3"),
    ("411", "00.66", "ICD9CM", "Angioplasty", "2"),
    ("411", "99", "SNOMEDCT_US", "Unimportant", "0"),
    *(("010", 7000 + number, "SNOMEDCT_US", f"Finding {number}", "1") for number in range(1000)),
]
PHEMAP_HEADER = "PHECODE CODE SOURCE DESCRIPTION TFIDF"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    settings = Settings(
        nodes=[write_nodes(folder / "nodes.tsv", NODES)],
        edges=[write_edges(folder / "edges.tsv", EDGES)],
        crosswalk=[write_edges(folder / "local.tsv", [("Local", "a1c", "LOINC", "1-1", "maps_to")])],
        phemap=write_rows(folder / "phemap.csv", PHEMAP_HEADER, PHEMAP, ","),
        out=folder / "graph",
    )
    build_graph(settings)
    return read_graph(settings.out)[0]


def neighbours(graph, *code):
    return {str(graph.codes[row]) for row in graph.adjacency[[graph.row[Code(*code)]]].indices}


def crosswalk(graph):
    return {tuple(row.values())[:5] for row in graph.crosswalk.to_pylist()}


def test_the_built_in_maps_are_there(graph):
    assert all(Code("Phecode", code) in graph.row for code in phecodes.catalogue())
    assert {"Phecode:250.2", "ICD9CM:250.00", "ICD10CM:E11", "PhecodeX:EM_202.2"} <= neighbours(
        graph, "ICD10CM", "E11.9"
    )


def test_a_code_has_one_node_however_it_is_spelled(graph):
    assert len(graph.row) == len(graph)
    assert Code("ICD10CM", "T37.3X5S") in graph.row and Code("ICD10CM", "t37.3x5s") not in graph.row


def test_a_new_icd_code_joins_its_parent(graph):
    assert "ICD10CM:N18.3" in neighbours(graph, "ICD10CM", "N18.39")


def test_drug_products_lead_to_ingredients_and_are_no_nodes(graph):
    assert not {Code("RxNorm", "861007"), Code("RxNorm", "861769"), Code("NDC", "00093104801")} & set(
        graph.row
    )
    assert set(EDGES[:4]) <= crosswalk(graph)
    assert neighbours(graph, "RxNorm", "6809") == {"Phecode:256.4", "Phecode:250.2", "ATC:A10BA02"}


def test_synonyms_merge_and_stay_as_aliases(graph):
    merged = [
        ("SNOMED", "12", "11"),
        ("SNOMED", "22", "21"),
        ("LOINC", "LP2-2", "LP1-1"),
        ("CPT4", "00002", "00001"),
    ]
    for vocabulary, alias, kept in merged:
        assert Code(vocabulary, alias) not in graph.row
        assert (vocabulary, alias, vocabulary, kept, "maps_to") in crosswalk(graph)
    assert neighbours(graph, "LOINC", "LP1-1") == {"Phecode:185"}
    assert Code("LOINC", "2-2") in graph.row


def test_a_shared_name_never_gives_a_code_a_disease(graph):
    assert Code("SNOMED", "13") in graph.row
    to_phecodes = {row for row in crosswalk(graph) if row[2] == "Phecode"}
    assert to_phecodes == {EDGES[8], EDGES[9]}


def test_crosswalk_files_are_kept_but_not_trained_on(graph):
    assert ("Local", "a1c", "LOINC", "1-1", "maps_to") in crosswalk(graph)
    assert Code("Local", "a1c") not in graph.row


def test_phemap(graph):
    assert neighbours(graph, "LOINC", "LP9-9") == {"Phecode:008"}
    assert neighbours(graph, "ICD9Proc", "00.66") == {"Phecode:411"}
    assert Code("SNOMED", "99") not in graph.row
    assert neighbours(graph, "ATC", "A10BA") == {"ATC:A10BA02", "Phecode:250.2"}


def test_a_hub_loses_only_its_two_decimal_icd9_codes(graph):
    tuberculosis = neighbours(graph, "Phecode", "010")
    assert {"ICD9CM:011.0", "ICD10CM:A15.0", "SNOMED:7000"} <= tuberculosis
    assert "ICD9CM:011.01" not in tuberculosis
    assert "ICD9CM:250.00" in neighbours(graph, "Phecode", "250.2")


def test_a_build_prints_edges_by_vocabulary_pair(cli):
    edges = write_edges("edges.tsv", [("RxNorm", "6809", "Phecode", "250.2", "associated")])
    printed = cli("graph", "build", "--edges", edges, "--out", "graph")
    assert ["Phecode", "RxNorm", "0", "0", "1"] in [line.split() for line in printed.out.splitlines()]


def test_an_athena_download(cli):
    concepts = [
        (1, "Chronic kidney disease stage 3", "Condition", "SNOMED", "Disorder", "S", "433144002"),
        (2, "CKD 3", "Condition", "ICD10CM", "4-char billing code", "", "N18.3"),
        (3, "Some bone", "Spec Anatomic Site", "SNOMED", "Body Structure", "S", "55"),
    ]
    columns = "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code"
    write_rows("athena/CONCEPT.csv", columns, concepts)
    write_rows(
        "athena/CONCEPT_RELATIONSHIP.csv",
        "concept_id_1 concept_id_2 relationship_id invalid_reason",
        [(2, 1, "Maps to", ""), (1, 2, "Mapped from", "")],
    )
    assert (
        cli("graph", "build", "--omop", "athena", "--out", "graph", "--json").json["nodes_by_vocabulary"][
            "SNOMED"
        ]
        == 1
    )
    assert neighbours(read_graph(Path("graph"))[0], "SNOMED", "433144002") == {"ICD10CM:N18.3"}


@pytest.mark.parametrize(
    ("edge", "with_nodes", "cause"),
    [
        (("RxNorm", "1", "Phecode", "250.2", "associated"), True, "unknown node RxNorm:1"),
        (("RxNorm", "6809", "Phecode", "250.9", "associated"), False, "unknown node Phecode:250.9"),
        (("RxNorm", "6809", "Phecode", "250.2", "treats"), True, "'treats'"),
        (("RxNorm", "", "Phecode", "250.2", "associated"), True, "code_1 is empty"),
    ],
)
def test_a_malformed_edge_file_is_refused(cli, edge, with_nodes, cause):
    nodes = ["--nodes", write_nodes("nodes.tsv", NODES)] if with_nodes else []
    refused = cli("graph", "build", *nodes, "--edges", write_edges("bad.tsv", [edge]), "--out", "graph")
    assert refused.code == 2
    assert "bad.tsv" in refused.err and cause in refused.err
    assert not Path("graph").exists()


@pytest.mark.parametrize(("value", "cause"), [("NaN", "NaN"), ("high", "not a number")])
def test_a_malformed_phemap_is_refused(cli, value, cause):
    phemap = write_rows("phemap.csv", PHEMAP_HEADER, [(*PHEMAP[0][:4], value)], ",")
    refused = cli("graph", "build", "--phemap", phemap, "--out", "graph")
    assert refused.code == 2
    assert "phemap.csv" in refused.err and cause in refused.err


def test_a_folder_of_the_users_is_never_replaced(cli):
    notes = write_rows("mine/notes.txt", "keep", [])
    assert cli("graph", "build", "--out", "mine").code == 2
    assert notes.exists()


def test_export_to_torch_geometric(cli, small_graph):
    exported = cli("graph", "export", "--graph", small_graph, "--out", "graph.pt", "--json").json
    data = HeteroData.from_dict(torch.load("graph.pt", weights_only=True))
    assert data.validate()
    found = {
        (first, data[first].code[head], second, data[second].code[tail], relation)
        for (first, relation, second), index in data.edge_index_dict.items()
        for head, tail in index.T.tolist()
    }
    assert found == {
        tuple(row.values())[:5] for row in pq.read_table(small_graph / "edges.parquet").to_pylist()
    }
    assert exported["edges"] == len(found)


def test_the_manifest_names_its_sources_without_their_paths(cli, tmp_path):
    cli("graph", "build", "--nodes", write_nodes(tmp_path / "nodes.tsv", NODES), "--out", "graph")
    manifest = json.loads(Path("graph/manifest.json").read_text())
    assert [source["name"] for source in manifest["sources"]] == ["built-in maps", "nodes.tsv"]
    assert manifest["patient_data"] is False
