"""What every request passes through before a view: the size limit, decompression, and no NUL in its URL."""

import zlib
from collections.abc import Callable
from io import BytesIO

from django.http import HttpRequest, HttpResponse

from ctxadmin import errors
from ctxkit import inputs
from ctxkit.errors import Refused

LIMIT = inputs.MAX_BODY_BYTES
MAX_MEMBERS = 20  # Gzip streams may be joined end to end, and millions of empty ones fit in a body.
_NUL, _REPLACEMENT = "%00", "%EF%BF%BD"


class IncomingMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        request.path_info = inputs.clean_text(request.path_info)
        request.META["QUERY_STRING"] = request.META.get("QUERY_STRING", "").replace(_NUL, _REPLACEMENT)
        if request.method in ("POST", "PUT", "PATCH") and not _is_import(request):
            try:
                _replace_body(request, _plain_body(request))
            except Refused as error:
                return errors.respond(request, error.status, str(error))
        response = self.get_response(request)
        if response.status_code == 405 and errors.is_api(request):  # Ninja words this one as plain text.
            allowed = response["Allow"]
            response = errors.respond(request, 405, f"This route takes {allowed}, not {request.method}.")
            response["Allow"] = allowed
        return response


def _is_import(request: HttpRequest) -> bool:
    """An uploaded file goes to disk as it arrives, so it has no limit."""
    is_upload = request.content_type == "multipart/form-data" and not errors.is_api(request)
    return is_upload and request.user.has_perm("conversations.add_conversation")


def _plain_body(request: HttpRequest) -> bytes:
    body = _as_sent(request)
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower()
    if encoding in ("gzip", "x-gzip", "deflate"):
        body = _decompress(body, encoding)
    elif encoding not in ("", "identity"):
        raise Refused(f"Content-Encoding {encoding} is not supported. Use gzip, deflate or none.", status=415)
    if request.content_type == "application/x-www-form-urlencoded" and not errors.is_api(request):
        return body.replace(_NUL.encode(), _REPLACEMENT.encode())
    return body


def _as_sent(request: HttpRequest) -> bytes:
    stated = int(request.META.get("CONTENT_LENGTH") or 0)
    if stated > LIMIT:
        raise _too_large(f"is {stated:,} bytes")
    if stated or not request.META.get("wsgi.input_terminated"):
        return request.read()
    # Django takes a body with no stated length, such as a chunked one, to be empty.
    body: bytes = request.META["wsgi.input"].read(LIMIT + 1)
    if len(body) > LIMIT:
        raise _too_large(f"is {len(body):,} bytes or more")
    return body


def _decompress(body: bytes, encoding: str) -> bytes:
    plain = b""
    for _ in range(MAX_MEMBERS):
        member = zlib.decompressobj(zlib.MAX_WBITS + (0 if encoding == "deflate" else 16))
        try:
            plain += member.decompress(body, LIMIT + 1 - len(plain))
        except zlib.error as error:
            raise Refused(f"The body is not valid {encoding}: {error}.") from None
        if len(plain) > LIMIT:
            raise _too_large(f"decompresses to {len(plain):,} bytes or more")
        if not member.eof:
            raise Refused(f"The body is not valid {encoding}: it is cut short.")
        if not (body := member.unused_data):
            return plain
    raise Refused(f"The body has more than {MAX_MEMBERS} {encoding} streams, which is the limit.", status=413)


def _too_large(size: str) -> Refused:
    return Refused(f"The body {size}; the limit is {LIMIT // 10**6} MB ({LIMIT:,} bytes).", status=413)


def _replace_body(request: HttpRequest, body: bytes) -> None:
    request.META.pop("HTTP_CONTENT_ENCODING", None)
    request.META["CONTENT_LENGTH"] = str(len(body))
    request._stream, request._read_started = BytesIO(body), False  # type: ignore[attr-defined]
