"""Reading a request's body within limits of size, time and nesting."""

from typing import TypeVar

import anyio
import msgspec
from starlette.requests import Request

from phenorisk.fhir_adapter.decoding import FAILURES, complaint
from phenorisk.service.responses import FHIR_JSON, Refusal

T = TypeVar("T")
JSON_TYPES = (FHIR_JSON, "application/json", "application/json+fhir")
_UPLOAD_SECONDS = 60


async def read_body(request: Request, most: int, media_types: tuple[str, ...] = JSON_TYPES) -> bytes:
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0].strip().lower() not in media_types:
        raise Refusal(415, f"Send the body as {media_types[0]}.")
    if headers.get("content-encoding", "identity") != "identity":
        raise Refusal(415, "Send the body uncompressed.")
    too_large = Refusal(413, f"The body is over {most:,} bytes.")
    if int(headers.get("content-length", 0)) > most:
        raise too_large
    parts, size = [], 0
    with anyio.move_on_after(_UPLOAD_SECONDS):
        async for part in request.stream():
            if (size := size + len(part)) > most:
                raise too_large
            parts.append(part)
        return b"".join(parts)
    raise Refusal(408, f"The body did not arrive within {_UPLOAD_SECONDS} seconds.")


def decoded(text: bytes | msgspec.Raw, kind: type[T], status: int = 400) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        raise Refusal(status, f"The body is not as expected: {error}.") from None
    except FAILURES as error:
        raise Refusal(status, f"The body {complaint(error)}.") from None
