"""The forms in which an export arrives, and the ways in which it can be broken."""

import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import pytest

from phenorisk.errors import InputError
from phenorisk.fhir_adapter import files
from tests.fhir.samples import (
    DAY,
    bundle,
    condition,
    encounter,
    ndjson,
    order,
    patient,
    read_source,
    resource,
    to,
)

SECRET = "Zebedee"
GOOD = (patient(), condition())
LINES = ndjson(*GOOD)
PRETTY = json.dumps(bundle(*GOOD), indent=2).encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        member = tarfile.TarInfo("a.ndjson")
        member.size = len(LINES)
        archive.addfile(member, io.BytesIO(LINES))
    return stream.getvalue()


def folder(contents):
    for name, content in contents.items():
        (path := Path("source", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return "source"


def page(*entries, **links):
    return ndjson(bundle(*entries, link=[{"relation": name, "url": url} for name, url in links.items()]))


def manifest(count, **elements):
    listed = [{"type": kind, "url": kind, "count": count} for kind in ("Condition", "Device")]
    return json.dumps({"transactionTime": DAY, "output": listed} | elements, indent=1).encode()


FORMS = {
    "windows": {"a.NDJSON": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n").rstrip()},
    "no suffix": {"deep/Observation": PRETTY, "LICENSE.txt": b"Some terms", "_SUCCESS": b""},
    "lines named json": {"a.json": LINES},
    "document named ndjson": {"a.ndjson": PRETTY},
    "single resources": {
        f"{number}.json": json.dumps(one, indent=1).encode() for number, one in enumerate(GOOD)
    },
    "array": {"a.json": json.dumps(GOOD).encode()},
    "array with no suffix": {"a": json.dumps(GOOD).encode()},
    "every page": {
        "1": page(GOOD[0], self="Patient/p/$everything", next="page/?at=a%3Ab&size=1"),
        "2": page(GOOD[1], self="page?size=1&at=a:b", previous="page?at=0"),
    },
    "with a manifest": {"a": LINES, "manifest.json": manifest(1), "errors.ndjson": b"", "Patient.csv": b"id"},
    "gzip": {"a.json.gz": gzip.compress(b"\xef\xbb\xbf" + PRETTY)},
    "zip": {"a.zip": zipped({"x/a.ndjson.gz": gzip.compress(LINES), "__MACOSX/x/._a.json": b"\0\5"})},
    "zip in zip": {"a.zip": zipped({"b.zip": zipped({"a.json": PRETTY})})},
    "bundle in bundle": {
        "a.json": ndjson(bundle(bundle(*GOOD), resource("OperationOutcome"), type="batch-response"))
    },
    "with a log": {
        "a.ndjson": LINES + ndjson(resource("Device")),
        "log.ndjson": ndjson({"eventId": "kickoff"}),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form):
    assert read_source(folder(FORMS[form])).events == [("p", "ICD10CM:I10", DAY)]


def nested(depth):
    return bundle(nested(depth - 1)) if depth else patient()


def zips(depth):
    return zipped({"inner.zip": zips(depth - 1)}) if depth else LINES


CUT = ndjson(patient("z", name=[{"family": SECRET}]))[:-4]
BROKEN = {
    "a.ndjson, line 3: the record is cut short": {"a.ndjson": LINES + CUT},
    "a.ndjson, line 1: the record is not valid JSON": {"a.ndjson": b"<html>Zebedee</html>\n" + LINES},
    "a.ndjson, line 3: the record is not FHIR": {"a.ndjson": LINES + ndjson(condition(subject=SECRET))},
    "a.ndjson, line 3: the record has a date that": {
        "a.ndjson": LINES + ndjson(condition(recordedDate=SECRET))
    },
    "b.ndjson, line 1: the record has a date": {
        "a": LINES,
        "b.ndjson": ndjson(condition(recordedDate="2020-02-30")),
    },
    "a.ndjson, line 3: the record has no resourceType": {"a.ndjson": LINES + ndjson({"name": SECRET})},
    "line 3: the record has a resourceType that": {"a.ndjson": LINES + ndjson(resource(f"{SECRET} 1"))},
    "line 3: the record is not valid JSON in UTF-8": {
        "a.ndjson": LINES + ndjson(patient(SECRET)).replace(b"Z", b"\xe9Z")
    },
    "line 3: the record is nested too deeply": {
        "a.ndjson": LINES + b'{"a":' * 100_000 + b"1" + b"}" * 100_000
    },
    "b.json, line 1: the record has a resourceType": {
        "a": LINES,
        "b.json": PRETTY.replace(b"Bundle", b"BUNDLE"),
    },
    "b.json, line 1: the record has no resourceType": {"a": LINES, "b.json": ndjson({"entry": []})},
    "is a DSTU1 Bundle": {"a": LINES + ndjson(bundle(entry=[{"content": condition(id_="old")}]))},
    "inside more than 8 bundles": {"a.ndjson": LINES + ndjson(nested(9))},
    "b.json, line 10: the record is cut short": {"a": LINES, "b.json": b"\n".join(PRETTY.splitlines()[:10])},
    "b.json, line 9: the record is not valid JSON": {
        "a": LINES,
        "b.json": PRETTY.replace(b'"female"', b"Zebedee"),
    },
    "b.json, line 14: the record has a date": {
        "a": LINES,
        "b.json": PRETTY.replace(DAY.encode(), b"Zebedee"),
    },
    "a.zip/b.ndjson, line 3": {"a.zip": zipped({"b.ndjson": LINES + CUT})},
}
DAMAGED = {
    "a.ndjson.gz is cut short after line": {"a.ndjson.gz": gzip.compress(LINES * 3000)[:-100]},
    "b.ndjson.gz is cut short": {"b.ndjson.gz": gzip.compress(LINES)[:-10]},
    "a.zip is cut short or damaged": {"a.zip": zipped({"a.ndjson": LINES})[:-30]},
    "is UTF-16": {"a.json": PRETTY.decode().encode("utf-16")},
    "b.txt is UTF-16": {"a": LINES, "b.txt": LINES.decode().encode("utf-16")},
    "a.ndjson is cut short or damaged": {
        "a.zip": (whole := zipped({"a.ndjson": LINES}, zipfile.ZIP_LZMA))[:50] + b"\xff" * 9 + whole[59:]
    },
    "is FHIR in XML": {"a": LINES, "a.xml": b'<Patient xmlns="http://hl7.org/fhir"/>'},
    "a.tar.gz is not a zip": {"a": LINES, "a.tar.gz": tarred()},
    "inside more than 3 archives": {"a.zip": zips(5)},
    "holds no FHIR resources": {"person.csv": b"person_id\n1\n"},
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_record_is_named_by_file_and_line_and_can_be_skipped(cli, message):
    source = folder(BROKEN[message])
    refused, skipped = (
        cli("inspect", "--fhir", source),
        cli("inspect", "--fhir", source, "--max-skipped", 1, "--json"),
    )
    assert refused.code == 2 and message in refused.err and "max_skipped" in refused.err
    assert skipped.json["events"] == 1 and message in skipped.err
    assert {"table": "files", "rule": "unreadable record: skipped", "rows": 1} in skipped.json["notes"]
    assert SECRET not in refused.err + skipped.err + skipped.out


@pytest.mark.parametrize("message", DAMAGED)
def test_a_file_that_hides_an_unknown_number_of_records_cannot_be_skipped(cli, message):
    refused = cli("inspect", "--fhir", folder(DAMAGED[message]), "--max-skipped", 1000)
    assert refused.code == 2 and message in refused.err


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_are_counted_across_blocks_and_skips_across_files(cli, monkeypatch, pack):
    monkeypatch.setattr(files, "BLOCK_BYTES", 500)
    monkeypatch.setattr(files, "_HEAD_BYTES", 250)
    content = pack(LINES * 20 + CUT + b"\n" + LINES)
    refused = cli("inspect", "--fhir", folder({"a": content, "b": content}), "--max-skipped", 1)
    assert refused.code == 2 and "b, line 41" in refused.err


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.ndjson": content})])
def test_an_archive_that_unpacks_out_of_all_proportion_is_refused(cli, monkeypatch, pack):
    monkeypatch.setattr(files, "_FREE_EXPANSION", 0)
    refused = cli("inspect", "--fhir", folder({"a.ndjson": pack(b" " * 10**7)}))
    assert refused.code == 2 and "500 times its size" in refused.err


@pytest.mark.parametrize("start", [b"{\n", b'{"a":"'])
def test_a_line_or_document_past_the_limit_is_refused(cli, monkeypatch, start):
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 2**20)
    refused = cli("inspect", "--fhir", folder({"a.json": start + b" " * 2**21}))
    assert refused.code == 2 and "over 1 MiB" in refused.err


def reported(severity, code):
    return ndjson(resource("OperationOutcome", issue=[{"severity": severity, "code": code}]))


GAPS = {
    "b.ndjson is empty": {"b.ndjson": b""},
    "b.ndjson.gz is empty": {"b.ndjson.gz": gzip.compress(b"\n")},
    "long.ndjson is empty": {"long.ndjson": b"\n" * 2**17},
    "Condition is empty": {"Condition": b""},
    "Condition holds no FHIR": {"Condition": b"<html>Sign in</html>"},
    "Condition.001.ndjson holds no FHIR": {"Condition.001.ndjson": ndjson({"message": "Unauthorized"})},
    "b has a next page": {"b": page(self="Condition", next="Condition?page=2")},
    "b has a previous page": {"b": page(self="Condition?page=2", previous="Condition")},
    "b holds an error": {"b": ndjson(bundle(entry=[{"response": {"status": "500"}}]))},
    "error.ndjson holds an error": {"error.ndjson": reported("error", "processing")},
    "c holds an error": {"c": reported("warning", "too-costly")},
    "m.json counts 3 resources, and the source has 2": {
        "m.json": manifest(3),
        "b": ndjson(resource("Device")),
    },
    "m.json lists error files": {"m.json": manifest(1, error=[{"url": "error.ndjson"}])},
    "No MedicationRequest leads to a Patient": {
        "b": ndjson(*(order(str(number), subject=to("Patient/mrn-7")) for number in range(101)))
    },
    "No Encounter leads to a Patient": {
        "a": ndjson(
            bundle(
                *GOOD,
                *(encounter(name, subject=to("https://b.example.org/Patient/p")) for name in "ef"),
                base="https://a.example.org",
            )
        )
    },
}


@pytest.mark.parametrize("sign", GAPS)
def test_a_source_with_a_gap_can_be_inspected_but_is_scored_only_on_request(cli, sign):
    source = folder({"a": LINES} | GAPS[sign])
    with pytest.raises(InputError, match=sign):
        read_source(source, max_skipped=1000)
    assert len(read_source(source, allow_partial=True).events) == 1
    inspected = cli("inspect", "--fhir", source)
    assert inspected.code == 0 and sign in inspected.err


def test_an_archive_is_refused_as_soon_as_it_is_out_of_proportion(monkeypatch):
    monkeypatch.setattr(files, "_FREE_EXPANSION", 0)
    Path("a.ndjson.gz").write_bytes(gzip.compress(b"\n" * 2**24) * 64)
    unpacked = 0
    with pytest.raises(InputError, match="500 times its size"):
        for block in files.blocks(Path("a.ndjson.gz"), print):
            unpacked += len(block.content)
    assert unpacked < 2**27


def test_a_skip_in_an_array_costs_that_record_alone():
    listed = json.dumps([patient(), condition(id_="bad", recordedDate="soon"), condition()]).encode()
    assert len(read_source(folder({"a.json": listed}), max_skipped=1).events) == 1


def test_strict_lists_every_failure_without_the_values(cli):
    invalid = [resource("Observation", code={"text": SECRET}), resource("Device", manufactureDate=SECRET)]
    source = folder(
        {"a.ndjson": LINES + ndjson(*invalid), "b.json": ndjson(bundle(patient("q", shoeSize=SECRET)))}
    )
    assert cli("inspect", "--fhir", source).code == 0
    refused = cli("inspect", "--fhir", source, "--strict")
    assert refused.code == 2 and SECRET not in refused.err and "Unusable records: 3." in refused.err
    for place in (
        "line 3: the record is not valid R4B (Observation.status",
        "Device.manufactureDate",
        "Patient.shoeSize",
    ):
        assert place in refused.err
    assert cli("inspect", "--fhir", source, "--strict", "--max-skipped", 3, "--json").json["people"] == 1
