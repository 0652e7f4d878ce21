"""`$score` for every published phenotype, over HTTP, against fhir.resources parsing the same Bundle.

python -m benchmarks.service.live RESULTS.duckdb BUNDLES.zip

Each Bundle is sent once. The first request, which loads the scorecards, is reported on its own.
"""

import argparse
import http.client
import json
import statistics
import time
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from fhir.resources.R4B.bundle import Bundle

from benchmarks.service.processes import PHENORISK, TOKEN, running

HEADERS = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/fhir+json"}


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return 1000 * (time.perf_counter() - started), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results")
    parser.add_argument("bundles")
    parser.add_argument("--as-of", default="2020-01-01")
    parser.add_argument("--first", type=int, default=150, help="How many of the Bundles to send.")
    options = parser.parse_args()
    with zipfile.ZipFile(options.bundles) as archive:
        texts = [archive.read(name) for name in archive.namelist() if name.endswith(".json")][: options.first]
    with (
        TemporaryDirectory() as folder,
        running(PHENORISK, "serve", "--results", options.results, "--audit-log", Path(folder, "a")) as server,
        closing(http.client.HTTPConnection(server.url.removeprefix("http://"))) as connection,
    ):

        def score(text):
            connection.request("POST", f"/fhir/RiskAssessment/$score?as-of={options.as_of}", text, HEADERS)
            response = connection.getresponse()
            return response.status, response.read()

        Bundle.model_validate_json(texts[0])
        print(f"Ready after {server.seconds_to_start:.1f} s, with {server.megabytes()}")
        print(f"First request: {timed(score, texts[0])[0] / 1000:.1f} s")
        measured, outcomes = [], Counter()
        for text in texts[1:]:
            ours, (status, answer) = timed(score, text)
            # Refusals and the dead are quick, and would flatter.
            assessments = len(json.loads(answer).get("entry", []))
            outcomes["scored" if assessments else "not alive" if status == 200 else status] += 1
            if assessments:
                theirs = timed(Bundle.model_validate_json, text)[0]
                measured.append(
                    (len(text) / 1e6, assessments, len(answer) / 1e6, ours, theirs, ours / theirs)
                )
        print(f"Bundles: {dict(outcomes)}. Memory: {server.megabytes()}")
    names = ("Bundle MB", "assessments", "answer MB", "$score ms", "fhir.resources ms", "ratio")
    for name, column in zip(names, zip(*measured, strict=True), strict=True):
        print(f"{name:18} quartiles", *(f"{value:8.2f}" for value in statistics.quantiles(column)))
    print(f"$score was quicker for {sum(row[-1] < 1 for row in measured)} of {len(measured)}")


if __name__ == "__main__":
    main()
