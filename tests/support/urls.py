"""Every route that the project has, so that a test covers those that are added later too."""

import re

from django.urls import URLResolver, get_resolver

from ctxadmin.api import api


def routes(patterns=None, prefix=""):
    """Such as ("lab/runs/<int:pk>/", its view). The admin's two regular expressions are left out."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, route)
        elif "(?P<" not in route:
            yield route, each.callback


def api_operations():
    """Such as ("POST", "/api/v1/conversations/{id}/chat")."""
    paths = api.get_openapi_schema(path_prefix="/")["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def filled(route, value_of):
    """The path, with `value_of(name)` for each parameter."""
    return "/" + re.sub(r"[<{](?:\w+:)?(\w+)[>}]", lambda found: str(value_of(found[1])), route).lstrip("/")
