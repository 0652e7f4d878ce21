"""Listening. Whatever is wrong with the settings is found before the first request."""

import ipaddress
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import uvicorn

from phenorisk.errors import InputError
from phenorisk.pipeline.settings import Settings
from phenorisk.service.app import create_app
from phenorisk.service.credentials import Credentials

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    generated_token: str | None = field(repr=False)
    uvicorn: uvicorn.Server
    listener: socket.socket

    def run(self) -> None:
        with suppress(KeyboardInterrupt):
            self.uvicorn.run([self.listener])


@contextmanager
def listening(settings: Settings) -> Iterator[Server]:
    with _bound(settings.host, settings.port) as listener:
        address, port = listener.getsockname()[:2]
        url = settings.service_url(port)
        if not ipaddress.ip_address(address).is_loopback and not url.startswith("https:"):
            log.warning(
                "Tokens and scores will cross the network in clear. Set tls_cert, or use a TLS proxy."
            )
        if ipaddress.ip_address(address).is_unspecified and not settings.public_url:
            log.warning("Links to further pages will not work from other machines. Set public_url.")
        credentials = Credentials(settings, url)
        config = uvicorn.Config(
            create_app(settings, url, credentials),
            # An access log would hold each URL, and so patients' ids.
            access_log=False,
            log_level="warning",
            server_header=False,
            # Anyone on this machine could otherwise choose their address in the audit log.
            proxy_headers=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
        )
        try:
            config.load()
        except (OSError, AssertionError):
            raise InputError("tls_cert and tls_key are not a PEM certificate and its key.") from None
        yield Server(url, credentials.generated_token, uvicorn.Server(config), listener)


def _bound(host: str, port: int) -> socket.socket:
    if not host.strip():  # The system would take that for every interface.
        raise InputError("--host needs an address, such as 127.0.0.1.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}.") from None
