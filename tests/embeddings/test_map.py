"""`embeddings map`, and its page in a real browser."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import pytest

from phenorisk.embeddings.sources import node_table
from phenorisk.embeddings.vector_files import write_vectors
from phenorisk.vocabularies.vectors import read_vectors
from tests.embeddings.organs import members

MARKUP = "</script><img src=x onerror=document.title=1> /*DATA*/"
VISIT = """<script>
const seen = {opened: byId("chosen").textContent};
byId("search").value = "onerror";
byId("search").dispatchEvent(new Event("input"));
seen.found = [...byId("matches").children].map((button) => button.textContent);
byId("matches").firstChild.click();
seen.nearest = byId("nearest").firstChild.textContent;
byId("layout").value = "PCA";
byId("layout").dispatchEvent(new Event("change"));
const box = canvas.getBoundingClientRect();
const at = {clientX: box.left + points[0][0], clientY: box.top + points[0][1]};
canvas.dispatchEvent(new PointerEvent("pointermove", at));
seen.tip = byId("tip").textContent;
byId("shade").value = "classes";
byId("shade").dispatchEvent(new Event("change"));
seen.legend = [...byId("legend").children].map((line) => line.textContent);
seen.images = document.images.length;
document.title = JSON.stringify(seen);
</script>"""


def test_the_page_searches_hovers_and_shades(cli, small_embeddings, tmp_path):
    vectors, disease = read_vectors(small_embeddings), members("lung")[0][0]
    nodes = node_table(zip(vectors.codes, [MARKUP, *vectors.names[1:]], strict=True))
    write_vectors(nodes, vectors.matrix, tmp_path)
    embeddings = ("--embeddings", "vectors.parquet", "--json")
    assert (
        cli("embeddings", "map", "--disease", disease, "--out", "map.html", *embeddings).json["codes"] == 160
    )
    page = Path("map.html").read_text()
    assert "http" not in re.sub(r'"vectors": "[^"]*"|http-equiv', "", page)
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the page was written, but there is no Chromium to open it")
    Path("visit.html").write_text(page + VISIT)
    flags = (
        "headless disable-gpu disable-background-networking disable-component-update no-first-run dump-dom"
    )
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    command += [
        "--window-size=1200,800",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    shown = subprocess.run(
        [*command, (tmp_path / "visit.html").as_uri()], capture_output=True, text=True, timeout=90
    )
    seen = json.loads(unescape(re.search("<title>(.*?)</title>", shown.stdout)[1]))
    assert str(disease) in seen["opened"]
    assert seen["found"] == [f"{vectors.codes[0]} {MARKUP}"] and seen["images"] == 0
    drawn = ("--vocabulary", "Phecode", "--vocabulary", "RxNorm")
    nearest = cli("embeddings", "similar", vectors.codes[0], *drawn, *embeddings).json["similar"][0]
    assert float(seen["nearest"].split()[0]) == pytest.approx(nearest["cosine"], abs=0.01)
    assert re.fullmatch(r"(Phecode|RxNorm):.*\ncosine [\d.]+", seen["tip"], re.S)
    assert {"respiratory", "digestive", "no class"} <= set(seen["legend"])
