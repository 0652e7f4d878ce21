import base64
import json
import re
import signal
import socket
import stat
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from ssl import create_default_context
from types import SimpleNamespace

import httpx
import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import phenorisk
from phenorisk.errors import InputError
from phenorisk.pipeline.destination import without_secrets
from phenorisk.service import credentials, keys, store
from tests.fhir.samples import bundle, patient
from tests.service.peers import Issuer, web_server
from tests.service.serving import HOOK, SCORE, SEARCH, TOKEN, audited, bearer, resources, serving, valid

AUTH, EHR = Issuer("https://auth.example.org", "RS256"), Issuer("https://ehr.example.org")
AUDIENCE = "https://risk.example.org/fhir"
GOOD = {"aud": AUDIENCE, "scope": "openid system/RiskAssessment.rs"}
MINE = f"{SEARCH}?patient=mrn-3"


def view(who="mrn-3"):
    return {
        "hook": "patient-view",
        "hookInstance": "1",
        "context": {"patientId": who, "userId": "Practitioner/7"},
    }


def smart(**changes):
    return bearer(AUTH.token(**GOOD | changes))


@pytest.fixture(scope="module")
def guarded(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    trust = {"jwks": AUTH.written(folder / "auth"), "cds_clients": {EHR.name: EHR.written(folder / "ehr")}}
    with serving(small, folder, jwt_issuer=AUTH.name, jwt_audience=AUDIENCE, **trust) as client:
        ids = {n: resources(client.get(f"{SEARCH}?patient=mrn-{n}"))[0]["id"] for n in (3, 4)}
        del client.headers["Authorization"]
        yield SimpleNamespace(client=client, folder=folder, ids=ids, hook=f"{client.base_url}{HOOK}")


def test_every_route_but_the_listed_ones_needs_credentials(guarded):
    client, open_to_all = guarded.client, set()
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            response = client.request(method, path.replace("{id}", guarded.ids[3]))
            assert (response.status_code == 401) == ("security" in operation) and "mrn-" not in response.text
            open_to_all |= set() if response.status_code == 401 else {path.removesuffix("/{id}")}
    definitions = {
        f"/fhir/{kind}" for kind in ("StructureDefinition", "SearchParameter", "OperationDefinition")
    }
    assert open_to_all == {"/fhir/metadata", "/health", "/ready", "/metrics", "/cds-services", *definitions}
    assert client.get(f"{MINE}&access_token={TOKEN}").headers["www-authenticate"].startswith("Bearer")


def forged(token):
    header, _, signature = token.split(".")
    claims = base64.urlsafe_b64encode(json.dumps(AUTH.claims(**GOOD, sub="other")).encode()).rstrip(b"=")
    return f"{header}.{claims.decode()}.{signature}"


NOT_ACCEPTED = {
    "no header": dict,
    "no token": lambda: {"Authorization": "Bearer"},
    "another scheme": lambda: {"Authorization": f"Basic {TOKEN}"},
    "a wrong token": lambda: bearer(TOKEN[:-1]),
    "not ASCII": lambda: {"Authorization": "Bearer é.é.é".encode()},
    "expired": lambda: smart(exp=int(time.time()) - 60),
    "no expiry": lambda: smart(exp=None),
    "not yet valid": lambda: smart(nbf=int(time.time()) + 60),
    "another issuer": lambda: smart(iss="https://other.example.org"),
    "no issuer": lambda: smart(iss=None),
    "another audience": lambda: smart(aud="https://other.example.org"),
    "no audience": lambda: smart(aud=None),
    "an unknown key": lambda: bearer(AUTH.token({"kid": "k2"}, **GOOD)),
    "another's signature": lambda: bearer(Issuer(AUTH.name, "RS256").token(**GOOD)),
    "another kind of key": lambda: bearer(Issuer(AUTH.name).token(**GOOD)),
    "changed claims": lambda: bearer(forged(AUTH.token(**GOOD))),
    "unsigned": lambda: bearer(jwt.encode(AUTH.claims(**GOOD), None, "none", {"kid": "k1"})),
    "symmetric": lambda: bearer(
        jwt.encode(AUTH.claims(**GOOD), AUTH.jwks["keys"][0]["n"], "HS256", {"kid": "k1"})
    ),
    "a CDS client's": lambda: bearer(EHR.token(**GOOD)),
}


@pytest.mark.parametrize("case", NOT_ACCEPTED)
def test_tokens_that_are_not_accepted(guarded, case):
    valid(guarded.client.get(MINE, headers=NOT_ACCEPTED[case]()), 401)


@pytest.mark.parametrize(
    ("scope", "read", "search"),
    [
        ("system/*.read", 200, 200),
        ("user/RiskAssessment.*", 200, 200),
        (["user/*.cruds"], 200, 200),
        ("system/RiskAssessment.r", 200, 403),
        ("system/RiskAssessment.s", 403, 200),
        ("system/RiskAssessment.write system/RiskAssessment.cud", 403, 403),
        ("system/Observation.rs", 403, 403),
        ("system/RiskAssessment.sr", 403, 403),
        ("system/RiskAssessment.rs?phenotype=496", 403, 403),
        ("patient/*.rs", 403, 403),
        (None, 403, 403),
    ],
)
def test_scopes(guarded, scope, read, search):
    valid(guarded.client.get(f"{SEARCH}/{guarded.ids[3]}", headers=smart(scope=scope)), read)
    valid(guarded.client.get(MINE, headers=smart(scope=scope)), search)
    assert guarded.client.post(HOOK, json=view(), headers=smart(scope=scope)).status_code == search


def test_a_patient_scope_sees_only_that_patient(guarded):
    client, own = (
        guarded.client,
        smart(scope="patient/RiskAssessment.rs user/Observation.rs", patient="mrn-3"),
    )
    for url in (MINE, SEARCH, f"{SEARCH}?phenotype=585.3&_after={guarded.ids[4]}"):
        assert {one["subject"]["reference"] for one in resources(client.get(url, headers=own))} == {
            "Patient/mrn-3"
        }
    valid(client.get(f"{SEARCH}/{guarded.ids[3]}", headers=own))
    valid(client.get(f"{SEARCH}/{guarded.ids[4]}", headers=own), 404)
    for other in ("patient=mrn-4", "patient=nobody", "patient.identifier=mrn-4"):
        valid(client.get(f"{SEARCH}?{other}", headers=own), 403)
    valid(client.post(SCORE, json=bundle(patient("mrn-4")), headers=own), 403)
    valid(client.post(HOOK, json=view("mrn-4"), headers=own), 403)


def test_a_token_in_use_stops_at_its_expiry(guarded, monkeypatch):
    monkeypatch.setattr(credentials, "LEEWAY_SECONDS", 0)
    expiry = int(time.time()) + 2
    headers = smart(exp=expiry)
    valid(guarded.client.get(MINE, headers=headers))
    time.sleep(max(expiry + 0.05 - time.time(), 0))
    valid(guarded.client.get(MINE, headers=headers), 401)


def test_a_cds_clients_token(guarded):
    def status(token):
        return guarded.client.post(HOOK, json=view(), headers=bearer(token)).status_code

    token = EHR.token(aud=[guarded.hook])
    assert [status(token), status(token)] == [200, 401]
    for wrong in (
        {"aud": str(guarded.client.base_url)},
        {"iss": "https://other.example.org"},
        {"jti": None},
        {"iat": None},
        {"exp": int(time.time()) + 86_400},
        {"iat": int(time.time()) - 86_400},
        {"header": {"jku": "https://other.example.org/jwks"}},
        {"header": {"typ": "at+jwt"}},
    ):
        assert status(EHR.token(**{"aud": guarded.hook} | wrong)) == 401, wrong
    assert status(jwt.encode(EHR.claims(aud=guarded.hook), EHR.key, EHR.algorithm)) == 401  # no kid
    assert status(jwt.encode(EHR.claims(aud=guarded.hook), None, "none")) == 401
    assert status(jwt.encode(EHR.claims(aud=guarded.hook), "secret" * 8, "HS256")) == 401


def test_one_issuer_may_give_both_kinds_of_token(small, tmp_path):
    file = AUTH.written(tmp_path / "keys")
    trust = {
        "jwks": file,
        "jwt_issuer": AUTH.name,
        "jwt_audience": AUDIENCE,
        "cds_clients": {AUTH.name: file},
    }
    with serving(small, tmp_path, **trust) as client:
        for headers, status in (
            (smart(), 200),
            (smart(aud=f"{client.base_url}{HOOK}", scope=None), 200),
            (smart(scope="patient/*.rs", patient="mrn-4"), 403),
        ):
            assert client.post(HOOK, json=view(), headers=headers).status_code == status


def test_a_key_signs_only_by_the_algorithm_that_it_names(small, tmp_path):
    (tmp_path / "keys").write_text(json.dumps({"keys": [AUTH.jwks["keys"][0] | {"alg": "RS384"}]}))
    trust = {"jwks": str(tmp_path / "keys"), "jwt_issuer": AUTH.name, "jwt_audience": AUDIENCE}
    with serving(small, tmp_path, **trust) as client:
        valid(client.get(MINE, headers=bearer(jwt.encode(AUTH.claims(**GOOD), AUTH.key, "RS384"))))
        valid(client.get(MINE, headers=smart()), 401)


def test_a_short_rsa_key_is_not_trusted():
    key = rsa.generate_private_key(65537, 1024).public_key()
    Path("keys.json").write_text(json.dumps({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key, True)]}))
    with pytest.raises(InputError, match="2,048"):
        keys.KeySet("keys.json")


def test_a_caller_cannot_choose_what_the_audit_log_says(guarded):
    valid(guarded.client.get(MINE, headers=smart(sub="\ud800") | {"X-Forwarded-For": "192.0.2.1"}))
    line = audited(guarded.folder)[-1]
    assert (line["client"], line["forwarded_for"], line["patients"]) == ("127.0.0.1", "192.0.2.1", ["mrn-3"])


def test_keys_from_a_url_rotate_and_fail_closed(small, tmp_path, monkeypatch):
    pages, newer = {"/jwks": AUTH.jwks}, Issuer(AUTH.name, key_id="k2")
    trust = {"jwt_issuer": AUTH.name, "jwt_audience": AUDIENCE}
    with web_server(pages) as (url, fetched), serving(small, tmp_path, jwks=f"{url}/jwks", **trust) as client:
        valid(client.get(MINE, headers=smart()))
        pages["/jwks"] = newer.jwks
        valid(client.get(MINE, headers=bearer(newer.token(**GOOD))), 401)
        assert len(fetched) == 1
        monkeypatch.setattr(keys, "RETRY_SECONDS", 0)
        valid(client.get(MINE, headers=bearer(newer.token(**GOOD))))
        valid(client.get(MINE, headers=smart()), 401)
        pages.clear()
        monkeypatch.setattr(keys, "FRESH_SECONDS", 0)
        valid(client.get(MINE, headers=bearer(newer.token(**GOOD))), 401)


def test_each_access_is_audited_and_metrics_name_nobody(guarded):
    client, before = guarded.client, len(audited(guarded.folder))
    client.get(MINE)
    client.get(MINE, headers=smart(scope="patient/*.rs", patient="mrn-4"))
    client.get(f"{SEARCH}?phenotype=496&_count=2", headers=bearer(TOKEN))
    client.post(HOOK, json=view('a"b'), headers=smart())
    client.get("/mrn-3", headers=bearer(TOKEN))
    lines, doctor = audited(guarded.folder)[before:], f"iss={AUTH.name} sub=dr-1"
    assert [(line["caller"], line["action"], line["status"], line["patients"]) for line in lines] == [
        (None, "unrouted", 401, []),
        (doctor, "search", 403, ["mrn-3"]),
        ("api-token", "search", 200, ["mrn-1", "mrn-2"]),
        (doctor, "patient_view", 200, ['a"b']),
        ("api-token", "unrouted", 404, []),
    ]
    assert lines[3]["user"] == "Practitioner/7"
    assert stat.S_IMODE((guarded.folder / "audit.jsonl").stat().st_mode) == 0o600
    metrics = client.get("/metrics").text
    assert 'action="search",status="200"' in metrics and "mrn" not in metrics


def test_no_data_leaves_unaudited_and_a_crash_quotes_nothing(small, tmp_path, monkeypatch, caplog):
    async def crash(_, __, source_id):
        raise ValueError(source_id)

    with serving(small, tmp_path) as client:
        with monkeypatch.context() as patched:
            patched.setattr(store.Store, "of_patient", crash)
            assert "mrn-3" not in str(valid(client.get(MINE), 500))
        (tmp_path / "audit.jsonl").unlink()
        (tmp_path / "audit.jsonl").mkdir()
        valid(client.get(MINE), 503)
        valid(client.get("/ready"), 503)
    ours = "\n".join(record.getMessage() for record in caplog.records if not record.name.startswith("httpx"))
    assert "ValueError" in ours and "mrn-3" not in ours


def test_the_command_makes_a_token_keeps_to_loopback_and_logs_no_ids(site):
    script = "import sys; sys.modules['torch'] = None; from phenorisk.cli.app import main; main()"
    command = [sys.executable, "-c", script, "serve", "--results", site.results, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            headers = bearer(process.stdout.readline().split()[-1])
            valid(httpx.get(url + MINE), 401)
            valid(httpx.get(url + MINE, headers=headers))
            assert resources(httpx.post(url + SCORE, json=bundle(patient("mrn-3")), headers=headers))
        finally:
            process.send_signal(signal.SIGINT)
        logged = process.stdout.read().splitlines()
        assert [line.partition(":")[0] for line in logged] == ["Phenotypes published"] and process.wait() == 0
    assert "mrn-3" in Path("phenorisk-audit.jsonl").read_text()


def test_tls_and_cors(small, tmp_path):
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC)
    unsigned = x509.CertificateBuilder(name, name, EHR.key.public_key(), 1, now, now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    pem, file, page = serialization.Encoding.PEM, tmp_path / "cert.pem", "https://app.example.org"
    file.write_bytes(
        unsigned.add_extension(loopback, False).sign(EHR.key, hashes.SHA256()).public_bytes(pem)
        + EHR.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with serving(small, tmp_path, tls_cert=file, cors_origins=[page]) as client:
        assert client.base_url.scheme == "https"
        for origin, allowed in ((page, page), ("https://other.example.org", None)):
            headers, trusting = bearer(TOKEN) | {"Origin": origin}, create_default_context(cafile=file)
            response = httpx.get(f"{client.base_url}{MINE}", headers=headers, verify=trusting)
            assert resources(response) and response.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("API_TOKEN", "hunter2", "16 or more"),
        ("JWKS", "keys.json", "both jwks and jwt_issuer"),
        ("CDS_CLIENTS", '{"ehr": "missing.json"}', "Cannot read keys"),
        ("CDS_CLIENTS", '{"ehr": "ftp://127.0.0.1/jwks"}', "https://"),
        ("FHIR_SERVERS", "ehr.example.org/fhir", "https://"),
        ("AUDIT_LOG", "missing/audit.jsonl", "audit log"),
        ("RESULTS", "missing.duckdb", "no results"),
        ("TLS_CERT", "missing.pem", "tls_cert"),
        ("PREFETCH_TYPES", "Observation", "must have Condition"),
        ("CARD_PHENOTYPES", "ckdd", "Unknown phenotype"),
    ],
)
def test_bad_settings_stop_the_start(cli, small, monkeypatch, name, value, message):
    monkeypatch.setenv("PHENORISK_RESULTS", str(small))
    monkeypatch.setenv(f"PHENORISK_{name}", value)
    done = cli("serve", "--port", 0)
    assert done.code == 2 and message in done.err and "hunter2" not in done.err


def test_a_private_key_is_not_taken_for_a_public_one(cli, small):
    private = jwt.get_algorithm_by_name(EHR.algorithm).to_jwk(EHR.key, as_dict=True)
    Path("keys.json").write_text(json.dumps({"keys": [private]}))
    done = cli("serve", "--results", small, "--port", 0, "--jwks", "keys.json", "--jwt-issuer", EHR.name)
    assert done.code == 2 and "private key" in done.err


def test_a_port_in_use(cli, small):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--results", small, "--port", taken.getsockname()[1])
    assert done.code == 2 and "Cannot listen" in done.err


def test_the_token_is_not_stored_or_shown():
    settings = phenorisk.Settings(api_token=TOKEN, jwks="https://auth.example.org/jwks")
    assert TOKEN not in repr(settings) + settings.model_dump_json()
    assert not {"api_token", "jwks"} & json.loads(without_secrets(settings)).keys()
