"""Django itself: apps, middleware, templates, static files and security."""

import secrets
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONE, SELF
from django.http.request import split_domain_port

from ctxadmin.settings import environment as env
from ctxadmin.settings.product import BASE_URL, BASE_URL_IS_SET, DATA_DIR

django_stubs_ext.monkeypatch()


def _saved_secret(path: Path) -> str:
    if not path.exists():
        # Linking is atomic, so processes that start together all read the first one's key.
        with NamedTemporaryFile("w", dir=DATA_DIR) as draft, suppress(FileExistsError):
            draft.write(secrets.token_urlsafe(50))
            draft.flush()
            path.hardlink_to(draft.name)
    return path.read_text()


DEBUG = env.flag("CTXADMIN_DEBUG")
SECRET_KEY_FILE = DATA_DIR / "secret-key"
SECRET_KEY_IS_SET = bool(env.text("CTXADMIN_SECRET_KEY"))
SECRET_KEY = env.text("CTXADMIN_SECRET_KEY") or _saved_secret(SECRET_KEY_FILE)
_LOOPBACK = ["127.0.0.1", "localhost", "[::1]"]
_host, _ = split_domain_port(urlsplit(BASE_URL).netloc)
# Serving the network without a stated address, we cannot know the names that lead here.
ALLOWED_HOSTS = [_host, *_LOOPBACK] if BASE_URL_IS_SET or _host in _LOOPBACK else ["*"]
CSRF_TRUSTED_ORIGINS = [BASE_URL]

INSTALLED_APPS = [
    "ctxadmin",
    "conversations",
    "costs",
    "ctxkit",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "csp",
    "django_filters",
    "django_htmx",
    "ninja",
]
MIDDLEWARE = [
    "ctxadmin.operations.health.middleware",
    "ctxadmin.errors.otlp_middleware",
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.common.CommonMiddleware",
    "ctxadmin.incoming.middleware",
    "ctxadmin.access.keys.recording_middleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "ctxadmin.incoming.upload_middleware",
    "ctxadmin.access.audit.AuditMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "ctxkit.htmx.middleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "ctxadmin.urls"
WSGI_APPLICATION = "ctxadmin.wsgi.application"
DATA_UPLOAD_MAX_MEMORY_SIZE = 40_000_000

# A wheel has templates/ and static/ inside the package; a checkout has them beside it.
_package = Path(__file__).resolve().parent.parent
_assets = _package if (_package / "templates").is_dir() else _package.parent
_plotly = Path(find_spec("plotly").origin).parent  # type: ignore[arg-type, union-attr]

TEMPLATE_DIR = _assets / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [TEMPLATE_DIR],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.static", "ctxkit.templatetags.kit"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
    {
        "BACKEND": "django.template.backends.jinja2.Jinja2",
        "DIRS": [TEMPLATE_DIR / "chat"],
        "OPTIONS": {
            "environment": "conversations.views.jinja.environment",
            "trim_blocks": True,
            "lstrip_blocks": True,
        },
    },
]
USE_I18N = False  # Pages are in English, and every URL and number would look up a language.
STATIC_URL = "static/"
STATICFILES_DIRS = [_assets / "static", ("plotly", _plotly / "package_data")]
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 3600

# Plotly adds an empty <style> element and fills it through the CSSOM; this is the hash of nothing.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "style-src": [SELF, _EMPTY_STYLE],
        "img-src": [SELF, "data:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}
