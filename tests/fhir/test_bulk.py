import gzip
import json
import logging
import time
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from filelock import FileLock
from jwt.algorithms import RSAAlgorithm

from phenorisk.errors import InputError
from phenorisk.fhir_adapter.bulk import transport
from phenorisk.fhir_adapter.bulk.address import safe_url
from tests import population, published
from tests.fhir.bulk_server import CLIENT_ID, KEY_ID, BulkServer, Reply, outcome
from tests.fhir.samples import bundle, condition, encounter, ndjson, patient

FILES = {"patients": [patient(), encounter()]} | {
    name: [condition(id_=f"{name}{day}", recordedDate=f"2020-0{month}-0{day}") for day in (1, 2)]
    for month, name in enumerate("abc", 1)
}
EVENTS = 6
SETTINGS = f'bulk_client_id = "{CLIENT_ID}"\nbulk_key_file = "key"\nbulk_key_id = "{KEY_ID}"\n'


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits that the client asks for, which pass at once."""
    asked = []
    clock = SimpleNamespace(
        sleep=asked.append, time=time.time, monotonic=lambda: time.monotonic() + sum(asked)
    )
    monkeypatch.setattr(transport, "time", clock)
    return asked


def write_key(key):
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    Path("key").write_bytes(key.private_bytes(*form))
    return key


@pytest.fixture
def server():
    Path("phenorisk.toml").write_text(SETTINGS)
    started = BulkServer(write_key(ec.generate_private_key(ec.SECP384R1())).public_key())
    started.files = dict(FILES)
    yield started
    started.close()


@pytest.fixture
def inspect(cli, server):
    return lambda ending="": cli("inspect", "--fhir", server.base + ending, "--json")


@pytest.fixture
def score(cli, server, tmp_path):
    knowledge = population.write_knowledge(tmp_path, dict.fromkeys(population.random_vectors(0), (1.0, 0.0)))
    return lambda: cli("run", "--fhir", server.base, "--phenotype", "ckd", "--no-validate", *knowledge)


def test_an_export_is_scored_and_leaves_no_secret_or_record_behind(server, score, caplog, monkeypatch):
    Path("work").mkdir()
    monkeypatch.setenv("PHENORISK_WORK_DIR", "work")
    caplog.set_level(logging.INFO)
    done = score()
    assert done.code == 0, done.err
    assert published.sql("SELECT source_id, status FROM phenorisk_current") == [
        {"source_id": "p", "status": "scored"}
    ]
    assert server.requests("/fhir/$export")[0].query == {"_type": ["Patient,Encounter,Condition"]}
    assert len(server.tokens) == len(server.requests("/status", "DELETE")) == 1
    kept = done.out + done.err + caplog.text + str(published.sql("FROM phenorisk_run"))
    assert not any(secret in kept for secret in ("secret-token", "signature", "PRIVATE"))
    assert not list(Path("work").iterdir())


@pytest.mark.parametrize(
    "ending", ["/Group/adults", "/Group/adults/", "/Group/adults/$export?_type=Patient,Condition"]
)
def test_a_group_is_exported_with_an_rsa_key_from_a_jwk_set(server, inspect, ending):
    key = rsa.generate_private_key(65537, 2048)
    server.public_key = key.public_key()
    keys = [RSAAlgorithm.to_jwk(one, as_dict=True) | {"kid": KEY_ID} for one in (server.public_key, key)]
    Path("key").write_text(json.dumps({"keys": keys}))
    Path("phenorisk.toml").write_text(SETTINGS.rpartition("bulk_key_id")[0])
    assert inspect(ending).json["events"] == EVENTS
    (asked,) = server.requests("/fhir/Group/adults/$export")
    assert asked.query["_type"] == ["Patient,Condition" if "?" in ending else "Patient,Encounter,Condition"]


def test_an_open_server_with_no_metadata_needs_no_settings(server, inspect):
    Path("phenorisk.toml").unlink()
    assert "HTTP 401, expired). Check bulk_client_id" in inspect().err
    server.public_key, server.gzip = None, True
    server.faults["/fhir/metadata"].append(Reply(404))
    assert inspect().json["events"] == EVENTS
    assert "ExplanationOfBenefit" in server.requests("$export")[-1].query["_type"][0]


def test_retry_after_is_seconds_or_a_date_and_otherwise_polling_backs_off(server, inspect, pauses):
    server.faults["/fhir/$export"].append(Reply(429, headers={"Retry-After": 7}))
    later = formatdate(time.time() + 600, usegmt=True)
    server.faults["/status"] += [
        *[Reply(202)] * 3,
        *(Reply(202, headers={"Retry-After": when}) for when in (120, later)),
    ]
    assert inspect().json["events"] == EVENTS
    assert pauses == [7, 0.5, 1, 2, 120, pytest.approx(600, abs=100)]


def test_an_export_that_never_ends_meets_the_deadline(server, inspect):
    server.faults["/status"] += [Reply(202, headers={"Retry-After": 36_000})] * 10
    refused = inspect()
    assert refused.code == 2 and "bulk_timeout_hours" in refused.err


def test_tokens_are_renewed_before_they_expire_and_when_refused(server, inspect):
    server.token_seconds = 0
    assert inspect().json["events"] == EVENTS and len(server.tokens) > len(FILES)
    server.token_seconds, server.token_uses = 300, 4
    server.faults["/token"].append(Reply(502))
    assert inspect().json["events"] == EVENTS
    assert len(server.requests("/token", "POST")) == len(server.tokens) + 1


def test_many_files_on_many_pages_with_throttling_and_stray_errors(server, inspect):
    server.page_size = 40
    for number in range(150):
        server.files[str(number)] = [condition(id_=str(number))]
        server.faults[f"/files/{number}"] += [Reply(429)] * 10 * (number == 3) + [Reply(502, b"<html>")] * (
            number % 9 == 0
        )
    server.faults["/status"] += [Reply(500, outcome(code="transient")), Reply(503)]
    assert inspect().json["events"] == EVENTS + 150


WHOLE = ndjson(*FILES["b"])
BAD_FILES = {
    "hangs up": Reply(0),
    "breaks off": Reply(200, WHOLE[:50], cut=len(WHOLE) - 50),
    "ends mid-line": Reply(200, WHOLE[:-20]),
    "has too few lines": Reply(200, ndjson(FILES["b"][0])),
    "is a cut gzip": Reply(200, gzip.compress(WHOLE)[:-6], {"Content-Encoding": "gzip"}),
    "is a login page": Reply(200, b"<html>\nZebedee\n</html>"),
    "ends in an error": Reply(200, ndjson(FILES["b"][0], outcome())),
    "is refused": Reply(401),
    "is gone": Reply(404, outcome(code="not-found")),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_fetched_again_and_if_it_stays_bad_nothing_is_scored(server, inspect, score, fault):
    server.faults["/files/b"].append(BAD_FILES[fault])
    assert inspect().json["events"] == EVENTS
    server.faults["/files/b"] += [BAD_FILES[fault]] * 100
    refused = score()
    assert refused.code == 2 and "Downloading a file at 127.0.0.1 failed" in refused.err
    assert "Zebedee" not in refused.err and "signature" not in refused.err
    assert not Path("phenorisk.duckdb").exists()


@pytest.mark.parametrize("element", ["error", "outcome"])
def test_a_partial_success_is_refused_but_a_warning_is_not(server, inspect, score, element):
    server.files["outcomes"] = [outcome("warning"), outcome("error")]
    server.manifest = {element: [server.link("outcomes")]}
    refused = score()
    assert refused.code == 2 and "export is partial" in refused.err and "Zebedee" not in refused.err
    assert not server.requests("/files/a") and not Path("phenorisk.duckdb").exists()
    server.files["outcomes"] = [outcome("warning"), outcome("information")]
    warned = inspect()
    assert warned.json["events"] == EVENTS and "2 warnings" in warned.err


@pytest.mark.parametrize(
    ("path", "reply", "message"),
    [
        ("/status", Reply(500, outcome()), "The export at 127.0.0.1 failed (HTTP 500, processing)"),
        ("/status", Reply(200, b"<html>"), "did not answer with a manifest"),
        ("/status", Reply(200, outcome()), "did not answer with a manifest"),
        (
            "/status",
            Reply(200, {"output": [], "link": [{"relation": "next", "url": "status"}]}),
            "do not end",
        ),
        ("/status", Reply(302, headers={"Location": "/status"}), "redirects more than"),
        ("/fhir/$export", Reply(200, bundle()), "no Content-Location"),
        ("/fhir/$export", Reply(400, outcome(code="not-supported")), "Check bulk_types"),
        ("/fhir/.well-known/smart-configuration", Reply(404), "set bulk_token_url"),
        ("/token", Reply(400, {"error": "invalid_scope"}), "invalid_scope"),
        ("/token", Reply(200, {"access_token": "Zebedee\u00e9"}), "did not answer with a token"),
        ("/status", Reply(503, headers={"Retry-After": f"1 Jan {10**20} 00:00:00 GMT"}), "HTTP 503"),
    ],
)
def test_a_failed_export_says_which_step_failed(server, inspect, path, reply, message):
    server.faults[path] += [reply] * 20
    refused = inspect()
    assert refused.code == 2 and message in refused.err and "Zebedee" not in refused.err


def test_the_token_goes_only_where_it_is_required_and_never_past_another_origin(server, inspect):
    store = BulkServer()
    store.files, home = FILES, server.link("c")["url"]
    server.faults["/files/a"].append(Reply(307, headers={"Location": store.link("a")["url"]}))
    server.faults["/files/b"].append(Reply(302, headers={"Location": server.link("b")["url"]}))
    server.faults["/files/c"].append(Reply(302, headers={"Location": store.link("c")["url"]}))
    store.faults["/files/c"].append(Reply(302, headers={"Location": home}))
    assert inspect().json["events"] == EVENTS
    store.close()
    assert len(store.seen) == 2 and not any("Authorization" in seen.headers for seen in store.seen)
    assert ["Authorization" in seen.headers for seen in server.requests("/files/b")] == [True, True]
    assert ["Authorization" in seen.headers for seen in server.requests("/files/c")] == [True, False, True]

    server.needs_token, server.seen = False, []
    assert inspect().json["events"] == EVENTS
    assert not any("Authorization" in seen.headers for seen in server.seen if "/files/" in seen.path)


def test_deleted_resources_are_applied(server, inspect):
    server.files["outcomes"] = [bundle(entry=[{"request": {"method": "DELETE", "url": "Condition/a1"}}])]
    server.manifest = {"deleted": [server.link("outcomes")]}
    assert inspect().json["events"] == EVENTS - 1


def interrupt(server, inspect):
    Path("phenorisk.toml").write_text(f'{SETTINGS}bulk_dir = "export"')
    server.faults["/files/c"] += [Reply(503)] * transport.ATTEMPTS
    assert inspect().code == 2


def test_an_interrupted_export_resumes_with_new_links_and_is_never_read_half_done(cli, server, inspect):
    interrupt(server, inspect)
    assert "holds no FHIR resources" in cli("inspect", "--fhir", "export").err
    server.signature = "second"
    assert inspect().json["events"] == EVENTS
    assert len(server.requests("$export")) == len(server.requests("/files/a")) == 1
    assert cli("inspect", "--fhir", "export", "--json").json["events"] == EVENTS
    assert not Path("export/phenorisk-export").stat().st_mode & 0o077

    del server.files["a"]
    assert inspect().json["events"] == EVENTS - 2
    assert len(server.requests("$export")) == 2


def test_an_export_that_the_server_has_dropped_starts_again(server, inspect):
    interrupt(server, inspect)
    server.faults["/status"].append(Reply(404))
    assert inspect().json["events"] == EVENTS
    assert len(server.requests("$export")) == len(server.requests("/files/a")) == 2


def test_two_runs_do_not_share_a_folder(server, inspect):
    interrupt(server, inspect)
    with FileLock("export/.phenorisk-export.lock"):
        assert "Another run is using" in inspect().err


def test_a_server_that_is_not_there_is_reported_at_once(server, inspect, pauses):
    server.close()
    refused = inspect()
    assert refused.code == 2 and "no connection" in refused.err and not pauses


def test_wrong_keys_and_urls_are_refused_without_showing_them(cli, server, inspect):
    assert "whole record" in inspect("/$export?_since=2024-01-01").err
    with_password = cli("inspect", "--fhir", server.base.replace("//", "//me:hunter2@"))
    assert with_password.code == 2 and "hunter2" not in with_password.err
    write_key(ec.generate_private_key(ec.SECP256R1()))
    assert "neither an RSA nor a P-384 key" in inspect().err
    Path("key").write_text("hunter2")
    assert "holds no unencrypted private key" in (error := inspect().err) and "hunter2" not in error
    assert not server.seen
    write_key(ec.generate_private_key(ec.SECP384R1()))
    assert "invalid_client" in inspect().err


def test_plain_http_is_for_loopback_alone():
    with pytest.raises(InputError, match="needs an https"):
        safe_url("http://ehr.example.org/fhir")
    with pytest.raises(InputError, match="needs an https"):
        safe_url("http://127.0.0.1/file", httpx.URL("https://ehr.example.org/fhir"))


@pytest.mark.parametrize("url", ["https://ehr.example.org:99999/fhir", "https://xn--/fhir"])
def test_a_url_that_names_no_server_is_refused(url):
    with pytest.raises(InputError, match="cannot be read"):
        safe_url(url)


@pytest.mark.parametrize("path", ["/fhir/$export", "/status"])
def test_an_origin_reached_by_a_redirect_cannot_ask_for_the_token(server, inspect, path):
    other = BulkServer()
    other.files = FILES
    moved = Reply(307, headers={"Location": other.origin + path})
    server.faults[path].append(moved)
    refused = inspect()
    assert refused.code == 2 and "redirects to another origin" in refused.err
    other.needs_token = False
    server.faults["/status"].append(Reply(307, headers={"Location": f"{other.origin}/status"}))
    assert inspect().json["events"] == EVENTS
    other.close()
    assert not any("Authorization" in seen.headers for seen in other.seen)


def test_an_export_that_cannot_be_resumed_is_ended(server, inspect):
    server.faults["/status"].append(Reply(202, headers={"Retry-After": 10**6}))
    assert inspect().code == 2 and server.requests("/status", "DELETE")
    server.seen = []
    interrupt(server, inspect)
    assert not server.requests("/status", "DELETE")


def test_an_empty_file_of_an_export_is_no_gap_but_an_error_inside_a_file_is(server, score):
    server.files["none"] = []
    assert score().code == 0
    server.files["b"] = [outcome(), *FILES["b"]]
    refused = score()
    assert refused.code == 2 and "holds an error" in refused.err


def test_a_warning_that_the_export_is_incomplete_makes_it_partial(server, inspect):
    server.files["outcomes"] = [outcome("warning", "incomplete")]
    server.manifest = {"error": [server.link("outcomes")]}
    assert "export is partial" in inspect().err
