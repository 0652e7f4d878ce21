"""Authenticated look-ups against a bare FastAPI endpoint, under a bounded load from wrk.

python -m benchmarks.service.lookups postgresql://localhost/scratch

The first call publishes synthetic scores into the schema phenorisk_benchmark.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import jwt
import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.service.bare import RUN, SCHEMA
from benchmarks.service.processes import PHENORISK, TOKEN, running
from phenorisk.results import tables
from phenorisk.results.publish import Run, publish
from phenorisk.results.target import results_target

PHECODES, DAY, ISSUER = ("185", "496", "585.3"), date(2025, 1, 1), "https://auth.example.org"
SCRIPT = """
request = function()
  return wrk.format(nil, "/fhir/RiskAssessment?patient=mrn-" .. math.random(0, {last}) .. "{more}")
end
init = function() math.randomseed({seed}) end
"""


def batch(schema, rows, **columns):
    whole = {n: v if isinstance(v, np.ndarray | list) else pa.repeat(v, rows) for n, v in columns.items()}
    return pa.record_batch([whole[name] for name in schema.names], names=schema.names)


def populate(url, people):
    """As a run leaves them: five reasons for each of the top tenth, and 150 weights a scorecard."""
    rng, ids = np.random.default_rng(0), np.arange(people)
    rows = {name: [] for name in ("scorecard", "weight", "score", "reason")}
    for phecode in PHECODES:
        share, card = rng.random(people), {"scorecard_id": phecode, "phecode": phecode}
        top, codes = ids[share >= 0.9].repeat(5), np.arange(150).astype(str)
        stored = {"name": "A disease", "format_version": 1, "content": b"", "verdict": "validated"}
        weights = {"code": codes, "name": "A laboratory test", "weight": 0.5, "timing": "in the window"}
        ranks = {"score": share * 9, "percentile": share * 100, "adjusted_percentile": share * 99}
        rest = {"index_date": DAY, "status": "scored", "related_diagnosis": False, "probability": None}
        reasons = {"person_id": top, "code": rng.choice(codes, len(top)), "contribution": 0.5}
        rows["scorecard"].append(batch(tables.SCORECARD, 1, **card, **stored))
        rows["weight"].append(batch(tables.WEIGHT, 150, **card, vocabulary="LOINC", **weights))
        rows["score"].append(batch(tables.SCORE, people, person_id=ids, **card, **ranks, **rest))
        rows["reason"].append(batch(tables.REASON, len(top), **card, vocabulary="LOINC", **reasons))
    who = {"person_id": ids, "source_id": [f"mrn-{i}" for i in ids], "last_contact": DAY, "deceased": False}
    rows["person"] = [batch(tables.PERSON, people, **who)]
    run = Run(RUN, DAY, "standard", "", json.dumps({"people": people}), "")
    publish(results_target(url, SCHEMA), run, {f"phenorisk_{name}": made for name, made in rows.items()})


def signed_token(jwks):
    key = rsa.generate_private_key(65537, 2048)
    public = jwt.get_algorithm_by_name("RS256").to_jwk(key.public_key(), as_dict=True)
    jwks.write_text(json.dumps({"keys": [public]}))
    claims = {"iss": ISSUER, "aud": "risk", "exp": int(time.time()) + 3600, "scope": "system/*.rs"}
    return jwt.encode(claims, key, "RS256")


def load(url, token, script, seconds):
    """Requests a second, and how many failed."""
    command = [
        "wrk",
        "-t1",
        "-c16",
        f"-d{seconds}s",
        "-s",
        script,
        "-H",
        f"Authorization: Bearer {token}",
        url,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    failures = " ".join(re.findall(r"(?:Socket errors|3xx responses):(.*)", report))
    return float(re.search(r"Requests/sec:\s+(\S+)", report)[1]), sum(map(int, re.findall(r"\d+", failures)))


def compare(contenders, script, more, options):
    """In turns, so that other work on the machine falls on all alike."""
    rounds = {name: [] for name in contenders}
    for seed, name in enumerate([*contenders] * options.rounds):
        script.write_text(SCRIPT.format(last=options.people - 1, more=more, seed=seed))
        rounds[name].append(load(*contenders[name], script, options.seconds))
    medians = {name: statistics.median(rate for rate, _ in found) for name, found in rounds.items()}
    for name, found in rounds.items():
        print(
            f"  {name:10} {medians[name]:6.0f}/s  {medians[name] / medians['bare']:.2f} of bare  "
            f"errors {sum(errors for _, errors in found)}  rounds {[round(rate) for rate, _ in found]}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("postgres")
    for name, default in (("people", 1_000_000), ("seconds", 3), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    populate(options.postgres, options.people)
    results = {"PHENORISK_RESULTS": options.postgres, "PHENORISK_RESULTS_SCHEMA": SCHEMA}
    peer = [sys.executable, "-m", "uvicorn", "benchmarks.service.bare:app", "--log-level", "warning"]
    with TemporaryDirectory() as folder:
        signed = signed_token(Path(folder, "jwks"))
        ours = [PHENORISK, "serve", "--audit-log", Path(folder, "audit"), "--jwks", Path(folder, "jwks")]
        ours += ["--jwt-issuer", ISSUER, "--jwt-audience", "risk"]
        with running(*peer, "--no-access-log", **results) as bare, running(*ours, **results) as service:
            contenders = {
                "bare": (bare.url, ""),
                "API token": (service.url, TOKEN),
                "JWT": (service.url, signed),
            }
            for url, token in contenders.values():
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                assert "585.3" in httpx.get(f"{url}/fhir/RiskAssessment?patient=mrn-7", headers=headers).text
            for title, more in (("One phenotype", "&phenotype=585.3"), ("All three", "")):
                print(title)
                compare(contenders, Path(folder, "load.lua"), more, options)


if __name__ == "__main__":
    main()
