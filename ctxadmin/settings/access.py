"""Signing in, and what changes behind a TLS proxy."""

from datetime import timedelta

from ctxadmin.settings import environment as env
from ctxadmin.settings.product import BASE_URL

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
CSRF_FAILURE_VIEW = "ctxadmin.errors.csrf_failure"

OIDC_ISSUER = env.url("CTXADMIN_OIDC_ISSUER", "https", "http").removesuffix(
    "/.well-known/openid-configuration"
)
OIDC_CLIENT_ID = env.text("CTXADMIN_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("CTXADMIN_OIDC_CLIENT_SECRET")
OIDC_NAME = env.text("CTXADMIN_OIDC_NAME", "single sign-on")
OIDC_SCOPES = " ".join(env.text("CTXADMIN_OIDC_SCOPES").replace(",", " ").split())
OIDC_GROUPS_CLAIM = env.text("CTXADMIN_OIDC_GROUPS_CLAIM", "groups")
OIDC_GROUPS = {
    "admin": env.items("CTXADMIN_OIDC_ADMIN_GROUPS"),
    "operator": env.items("CTXADMIN_OIDC_OPERATOR_GROUPS"),
    "viewer": env.items("CTXADMIN_OIDC_VIEWER_GROUPS"),
    "finance": env.items("CTXADMIN_OIDC_FINANCE_GROUPS"),
}
OIDC_SESSION = timedelta(hours=env.number("CTXADMIN_OIDC_SESSION_HOURS", 12, least=1))
OIDC_TIMEOUT_SECONDS = 5

# Counting by name and address together, a stranger cannot lock an operator out from elsewhere.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_CLIENT_IP_CALLABLE = "ctxadmin.access.throttle.client_address"
AXES_LOCKOUT_CALLABLE = "ctxadmin.access.throttle.locked_out"

BEHIND_PROXY = BASE_URL.startswith("https://")
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # Joining the browsers' preload list binds a whole domain, which is not an application's decision.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

# A notice can quote a user, and by default a long one waits in the session, where erasure would miss it.
MESSAGE_STORAGE = "django.contrib.messages.storage.cookie.CookieStorage"
