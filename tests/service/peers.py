"""What the service talks to in the tests: an issuer of tokens, and a web server on loopback."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, rsa


class Issuer:
    def __init__(self, name, algorithm="ES384", key_id="k1"):
        self.name, self.algorithm, self.key_id = name, algorithm, key_id
        is_rsa = algorithm.startswith("RS")
        self.key = (
            rsa.generate_private_key(65537, 2048) if is_rsa else ec.generate_private_key(ec.SECP384R1())
        )
        public = jwt.get_algorithm_by_name(algorithm).to_jwk(self.key.public_key(), as_dict=True)
        self.jwks = {"keys": [public | {"kid": key_id}]}

    def written(self, file):
        file.write_text(json.dumps(self.jwks))
        return str(file)

    def claims(self, **changes):
        now = int(time.time())
        usual = {"iss": self.name, "sub": "dr-1", "iat": now, "exp": now + 300, "jti": str(uuid.uuid4())}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, header=None, **changes):
        return jwt.encode(
            self.claims(**changes), self.key, self.algorithm, {"kid": self.key_id} | (header or {})
        )


@contextmanager
def web_server(pages):
    """Yields its URL and the requests that it gets. A page is JSON, or else a URL to redirect to."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"], self.headers["Cookie"]))
            page = pages.get(self.path)
            self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
            self.send_header("Location", page if isinstance(page, str) else "")
            self.send_header("Set-Cookie", "session=1; Path=/")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
