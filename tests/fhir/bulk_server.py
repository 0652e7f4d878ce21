"""A Bulk Data server on loopback that checks its client as the specifications say, and fails on request."""

import gzip
import json
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import jwt

from tests.fhir.samples import ndjson, resource

CLIENT_ID, KEY_ID = "phenorisk-test", "key-1"


@dataclass
class Reply:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    cut: int = 0
    """Bytes that are promised and not sent."""


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    at: float


def outcome(severity="error", code="processing"):
    return resource(
        "OperationOutcome", issue=[{"severity": severity, "code": code, "diagnostics": "Zebedee"}]
    )


class BulkServer:
    def __init__(self, public_key=None):
        self.public_key = public_key
        self.files = {}
        self.manifest = {}
        """Elements that replace those of the first page."""
        self.faults = defaultdict(deque)
        """By path: replies to give before the right one."""
        self.page_size, self.gzip, self.needs_token, self.signature = 1000, False, True, "first"
        self.token_uses, self.token_seconds = 1000, 300
        self.seen, self.tokens, self._assertions = [], {}, set()
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.base = f"{self.origin}/fhir"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def requests(self, ending, method="GET"):
        return [seen for seen in self.seen if seen.path.endswith(ending) and seen.method == method]

    def answer(self, seen, form):
        with self._lock:
            self.seen.append(seen)
            return (
                self.faults[seen.path].popleft() if self.faults[seen.path] else self._right_answer(seen, form)
            )

    def _right_answer(self, seen, form):
        path = seen.path
        if path == "/fhir/.well-known/smart-configuration":
            return Reply(body={"token_endpoint": f"{self.origin}/token"})
        if path == "/fhir/metadata":
            served = [{"type": kind} for kind in ("Patient", "Condition", "Encounter", "Device")]
            return Reply(body={"resourceType": "CapabilityStatement", "rest": [{"resource": served}]})
        if path == "/token":
            return self._token(form)
        is_file = path.startswith("/files/")
        if self.public_key and (self.needs_token or not is_file) and not self._is_authorised(seen):
            return Reply(401, outcome(code="expired"))
        if is_file:
            return self._file(path.removeprefix("/files/"), seen)
        if path.endswith("/$export") and seen.headers["Prefer"] == "respond-async":
            return Reply(202, headers={"Content-Location": f"{self.origin}/status"})
        if path == "/status":
            return Reply(202) if seen.method == "DELETE" else self._page(int(seen.query.get("from", [0])[0]))
        return Reply(404)

    def _token(self, form):
        assertion = form["client_assertion"][0]
        try:
            claims = jwt.decode(
                assertion,
                self.public_key,
                ["RS384", "ES384"],
                audience=f"{self.origin}/token",
                issuer=CLIENT_ID,
                subject=CLIENT_ID,
            )
        except (jwt.PyJWTError, TypeError):
            return Reply(400, {"error": "invalid_client"})
        header = jwt.get_unverified_header(assertion)
        if (
            claims["jti"] in self._assertions
            or claims["exp"] > time.time() + 300
            or (header["kid"], header["typ"]) != (KEY_ID, "JWT")
            or form["grant_type"] != ["client_credentials"]
            or form["client_assertion_type"] != ["urn:ietf:params:oauth:client-assertion-type:jwt-bearer"]
            or not form["scope"][0].startswith("system/")
        ):
            return Reply(400, {"error": "invalid_request"})
        self._assertions.add(claims["jti"])
        self.tokens[token := f"secret-token-{len(self.tokens)}"] = self.token_uses
        return Reply(body={"access_token": token, "token_type": "bearer", "expires_in": self.token_seconds})

    def _is_authorised(self, seen):
        token = seen.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) < 1:
            return False
        self.tokens[token] -= 1
        return True

    def link(self, name):
        return {
            "url": f"{self.origin}/files/{name}?signature={self.signature}",
            "count": len(self.files[name]),
        }

    def _page(self, start):
        names = [name for name in self.files if name != "outcomes"]
        end = start + self.page_size
        page = {
            "transactionTime": "2024-01-01T00:00:00Z",
            "requiresAccessToken": self.needs_token,
            "output": [self.link(name) for name in names[start:end]],
            "error": [],
            "link": [{"relation": "next", "url": f"{self.origin}/status?from={end}"}] if names[end:] else [],
        }
        return Reply(body=page | (self.manifest if not start else {}))

    def _file(self, name, seen):
        if seen.query.get("signature") != [self.signature]:
            return Reply(403)
        body = ndjson(*self.files[name])
        return (
            Reply(200, gzip.compress(body), {"Content-Encoding": "gzip"}) if self.gzip else Reply(200, body)
        )


def _handler(server):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
            reply = server.answer(
                Seen(self.command, url.path, parse_qs(url.query), dict(self.headers), time.time()), form
            )
            if not reply.status:  # hangs up
                return
            body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(body) + reply.cut, **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    return Handler
