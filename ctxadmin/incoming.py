"""What every request passes through before a view: the size limit, decompression, and no NUL in its URL."""

import zlib
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponse, QueryDict, UnreadablePostError

from ctxadmin import errors
from ctxkit import inputs
from ctxkit.errors import Refused

LIMIT = inputs.MAX_BODY_BYTES
MAX_MEMBERS = 20  # Gzip streams may be joined end to end, and millions of empty ones fit in a body.
_NUL, _REPLACEMENT = "%00", "%EF%BF%BD"

Handler = Callable[[HttpRequest], HttpResponse]


def middleware(get_response: Handler) -> Handler:
    """It may pass on a new request, so it comes before any middleware that adds attributes to one."""

    def respond(request: HttpRequest) -> HttpResponse:
        if request.method in ("POST", "PUT", "PATCH") and not is_upload(request.path_info, request.META):
            try:
                request = _with_plain_body(request)
            except Refused as error:
                return errors.respond(request, error.status, str(error))
        _replace_nul(request)
        response = get_response(request)
        if response.status_code == 405 and errors.is_api(request):  # Ninja words this one as plain text.
            allowed = response["Allow"]
            response = errors.respond(request, 405, f"This route takes {allowed}, not {request.method}.")
            response["Allow"] = allowed
        return response

    return respond


def upload_middleware(get_response: Handler) -> Handler:
    """An uploaded file goes to disk as it arrives, so someone who may import can pass the size limit."""

    def respond(request: HttpRequest) -> HttpResponse:
        if (size := _stated_size(request.META)) > LIMIT:
            if not request.user.has_perm("conversations.add_conversation"):
                return errors.respond(request, 413, str(too_large(f"is {size:,} bytes")))
            try:
                request.FILES.keys()  # Read it here, since the CSRF check would hide the cause of a failure.
            except UnreadablePostError as error:
                return errors.respond(request, 408, str(error))
        return get_response(request)

    return respond


def is_upload(path: str, environ: Mapping[str, Any]) -> bool:
    is_form = environ.get("CONTENT_TYPE", "").lower().startswith("multipart/form-data")
    is_plain = _stated_size(environ) > 0 and not environ.get("HTTP_CONTENT_ENCODING")
    return is_form and is_plain and not path.startswith(errors.API_PREFIXES)


def too_large(size: str) -> Refused:
    return Refused(f"The body {size}; the limit is {LIMIT // 10**6} MB ({LIMIT:,} bytes).", status=413)


def _stated_size(environ: Mapping[str, Any]) -> int:
    return int(environ.get("CONTENT_LENGTH") or 0)


def _replace_nul(request: HttpRequest) -> None:
    request.path_info = inputs.clean_text(request.path_info)
    request.META["QUERY_STRING"] = request.META.get("QUERY_STRING", "").replace(_NUL, _REPLACEMENT)
    is_form = request.method == "POST" and request.content_type == "application/x-www-form-urlencoded"
    if is_form and not errors.is_api(request) and _NUL.encode() in request.body:
        request.FILES.keys()  # Django parses the form along with the files, which would undo the next line.
        request.POST = QueryDict(request.body.replace(_NUL.encode(), _REPLACEMENT.encode()))


def _with_plain_body(request: HttpRequest) -> HttpRequest:
    stated = _stated_size(request.META)
    if stated > LIMIT:
        raise too_large(f"is {stated:,} bytes")
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower() or "identity"
    if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
        raise Refused(f"Content-Encoding {encoding} is not supported. Use gzip, deflate or none.", status=415)
    # Under a WSGI server, Django takes a body with no stated length, such as a chunked one, to be empty.
    is_chunked = not stated and request.META.get("wsgi.input_terminated")
    if encoding == "identity" and not is_chunked:
        return request
    body = request.META["wsgi.input"].read(LIMIT + 1) if is_chunked else request.read()
    if len(body) > LIMIT:
        raise too_large(f"is {len(body):,} bytes or more")
    if encoding != "identity":
        body = _decompress(body, encoding)
    environ = request.META | {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    environ.pop("HTTP_CONTENT_ENCODING", None)
    return WSGIRequest(environ)


def _decompress(body: bytes, encoding: str) -> bytes:
    plain = b""
    for _ in range(MAX_MEMBERS):
        member = zlib.decompressobj(zlib.MAX_WBITS + (0 if encoding == "deflate" else 16))
        try:
            plain += member.decompress(body, LIMIT + 1 - len(plain))
        except zlib.error as error:
            raise Refused(f"The body is not valid {encoding}: {error}.") from None
        if len(plain) > LIMIT:
            raise too_large(f"decompresses to {len(plain):,} bytes or more")
        if not member.eof:
            raise Refused(f"The body is not valid {encoding}: it is cut short.")
        if not (body := member.unused_data):
            return plain
    raise Refused(f"The body has more than {MAX_MEMBERS} {encoding} streams, which is the limit.", status=413)
