"""`embeddings fetch` against a server on loopback, and `import` on small files of the published shape."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from phenorisk.embeddings import download
from phenorisk.embeddings.graph_files import read_graph
from phenorisk.vocabularies.codes import Code
from phenorisk.vocabularies.vectors import read_vectors
from tests.embeddings.organs import write_rows

PHEMAP = "PheMap_Mapped_Terminologies_1.1.csv"
FILES = {
    "ClinGraph_nodes.csv": b"node_id\tnode_name\tntype\tnode_index\n"
    b"8.0:phecode\tIntestinal infection\tPHECODE\t7\nC03DA:atc\tAldosterone antagonists\tATC\t3\n"
    b"LP14832-7:lnc\tA part\tLNC\t0\n585.3:phecode\tCKD\tPHECODE\t5\n",
    "ClinVec_phecode.csv": b",0,1\n5,1.0,0.5\n7,-1.0,2.0\n",
    "ClinVec_atc.csv": b",0,1\n3,0.25,0.5\n",
    "ClinGraph_edges.csv": b"index\tnode_id_x\trelationship\tnode_id_y\n0\tC03DA:atc\tASSOC\t585.3:phecode\n"
    b"1\t585.3:phecode\tASSOC\tC03DA:atc\n2\tLP14832-7:lnc\tDEFINED\t8.0:phecode\n",
    "ClinGraph_pyg.pt": b"never fetched",
    "ClinVec_/../escape.csv": b"never fetched",
    PHEMAP: b"PHECODE,CODE,SOURCE,DESCRIPTION,TFIDF\n" + b"250.2,6809,RXNORM,metformin,3.5\n" * 20_000,
}


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append((self.path, self.headers.get("Range")))
        if server.failures:
            self.answer(server.failures.pop(), b"")
        elif self.path.startswith("/api/datasets/"):
            files = [{"dataFile": described(number, name)} for number, name in enumerate(FILES)]
            self.answer(200, json.dumps({"data": {"latestVersion": {"files": files}}}).encode())
        elif self.path.startswith("/api/access/datafile/"):
            number, _, query = self.path.rpartition("/")[2].partition("?")
            converted = number == "0" and query != "format=original"
            self.answer(303, b"", Location="/store/" + ("tab" if converted else list(FILES)[int(number)]))
        else:
            self.send_file(server.files.get(self.path.rpartition("/")[2], b"converted"))

    def send_file(self, body):
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        if self.headers.get("Range") and self.headers.get("If-Range", tag) == tag and self.server.ranges:
            start = int(self.headers["Range"][6:-1])
            span = {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            self.answer(
                *((206, body[start:]) if start < len(body) else (416, b"")),
                ETag=tag,
                **span if start < len(body) else {},
            )
        else:
            self.answer(200, body, ETag=tag)

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": self.server.kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.cut_after])

    def log_message(self, *arguments):
        pass


def described(number, name):
    entry = {
        "id": number,
        "filename": name,
        "checksum": {"type": "MD5", "value": hashlib.md5(FILES[name]).hexdigest()},
    }
    return entry | ({"filename": "ClinGraph_nodes.tab", "originalFileName": name} if number == 0 else {})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "_PAUSES_SECONDS", (0,))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as running:
        vars(running).update(
            asked=[], failures=[], files=dict(FILES), cut_after=None, ranges=True, kind="text/csv"
        )
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("PHENORISK_SERVER", f"http://127.0.0.1:{running.server_port}")
        yield running
        running.shutdown()


def fetch(cli, release, *options):
    return cli("embeddings", "fetch", release, "--out", "got", "--json", *options)


def test_clinvec_from_the_server_to_vectors(cli, server):
    assert all(file["verified"] for file in fetch(cli, "clinvec").json["files"])
    assert {file.name for file in Path("got").iterdir()} == set(list(FILES)[:3])
    assert cli("embeddings", "import", "got", "--out", "clinvec", "--json").json["vectors"] == 3
    vectors = read_vectors(Path("clinvec"))
    # By the first column: the rows are in another order than the nodes.
    np.testing.assert_array_equal(vectors.matrix[vectors.row[Code("Phecode", "008")]], [-1, 2])
    found = cli("embeddings", "similar", "CKD", "--embeddings", "clinvec", "--json").json
    assert found["similar"][0]["code"] == "C03DA"


def test_clingraph_from_the_server_to_a_graph(cli, server):
    fetch(cli, "clingraph")
    built = cli("graph", "build", "--clingraph", "got", "--out", "graph", "--json").json
    assert (built["edges_by_source"]["clingraph_assoc"], built["edges_by_source"]["clingraph_defined"]) == (
        1,
        1,
    )
    assert read_graph(Path("graph"))[0].crosswalk.num_rows == 0


def test_phemap_from_the_server_to_a_graph(cli, server):
    assert not fetch(cli, "phemap").json["files"][0]["verified"]
    assert (
        cli("embeddings", "import", "got", "--out", "graph", "--json").json["edges_by_source"]["phemap"] == 1
    )


def test_files_already_there_are_not_fetched_again(cli, server):
    fetch(cli, "clinvec")
    server.asked.clear()
    assert fetch(cli, "clinvec").code == 0
    assert len(server.asked) == 1


@pytest.mark.parametrize("then", ["same", "changed", "no ranges"])
def test_a_broken_download_resumes(cli, server, then):
    server.cut_after = 2**17
    assert "Run again to resume" in fetch(cli, "phemap").err
    assert not Path("got", PHEMAP).exists()
    server.cut_after, server.ranges = None, then != "no ranges"
    if then == "changed":
        server.files[PHEMAP] = FILES[PHEMAP].replace(b"3.5", b"4.5")
    assert fetch(cli, "phemap").code == 0
    assert server.asked[-1][1] == f"bytes={2**18}-"
    assert [file.read_bytes() for file in Path("got").iterdir()] == [server.files[PHEMAP]]


def test_a_part_that_is_already_whole(cli, server):
    Path("got").mkdir()
    Path("got", PHEMAP + ".part").write_bytes(FILES[PHEMAP])
    assert fetch(cli, "phemap", "--sha256", hashlib.sha256(FILES[PHEMAP]).hexdigest()).json["files"][0][
        "verified"
    ]


def test_a_wrong_checksum_leaves_no_file(cli, server):
    server.files["ClinVec_atc.csv"] = b",0,1\n3,9,9\n"
    refused = fetch(cli, "clinvec")
    assert refused.code == 2 and "ClinVec_atc.csv arrived with the wrong checksum" in refused.err
    assert not list(Path("got").glob("ClinVec_atc*"))


def test_a_passing_failure_is_retried_and_a_refusal_is_not(cli, server):
    server.failures = [404]
    assert "answered 404" in fetch(cli, "phemap").err
    server.failures = [503]
    assert fetch(cli, "phemap").code == 0


def test_a_web_page_is_not_taken_for_the_file(cli, server):
    server.kind = "text/html"
    assert "web page" in fetch(cli, "phemap").err


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        (" 0 1", (99, 1, 1), "unknown node 99"),
        (" 0 1", (0, "nan", 1), "NaN"),
        (" 0 1", (0, "x", 1), "not a number"),
        (" 0 1", (0, 1), "has 2 fields"),
        (" 0 1 2", (0, 1, 1, 1), "width 3"),
    ],
)
def test_malformed_vectors_are_refused(cli, header, row, cause):
    write_rows("got/ClinVec_lnc.csv", header, [row], ",")
    for name in list(FILES)[:3]:
        Path("got", name).write_bytes(FILES[name])
    refused = cli("embeddings", "import", "got", "--out", "clinvec")
    assert refused.code == 2
    assert "ClinVec_lnc.csv" in refused.err and cause in refused.err
    assert not Path("clinvec").exists()


def test_a_pickle_is_refused(cli):
    Path("full_h_embed_hms.pkl").write_bytes(b"\x80\x04N.")
    refused = cli("embeddings", "import", "full_h_embed_hms.pkl", "--out", "clinvec")
    assert refused.code == 2 and "pickle" in refused.err


@pytest.mark.real_data
def test_the_published_phecode_vectors(cli, real_data):
    """Their key is not at hand, so the codes here are made up."""
    nodes = [(f"{index}:snomedct_us", index) for index in range(108_490, 110_283)]
    write_rows("got/ClinGraph_nodes.csv", "node_id node_index", nodes)
    Path("got/ClinVec_phecode.csv.gz").symlink_to(real_data / "knowledge/clinvec/ClinVec_phecode.csv.gz")
    imported = cli("embeddings", "import", "got", "--out", "clinvec", "--json").json
    assert (imported["vectors"], imported["width"]) == (1793, 128)
