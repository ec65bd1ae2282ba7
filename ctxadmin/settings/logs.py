"""Logs go to standard error, for a terminal or a service manager to keep."""

from ctxadmin.settings import environment as env

_level = env.choice("CTXADMIN_LOG_LEVEL", "warning", ["debug", "info", "warning", "error"]).upper()

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "ctxkit.redaction.LogFormatter",
            "format": "{asctime} {levelname} {name}: {message}",
            "style": "{",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": _level},
    "loggers": {
        "django": {"level": _level},
        # At the debug level these log users' text.
        **{name: {"level": "INFO" if _level == "DEBUG" else _level} for name in ("anthropic", "markdown_it")},
        # Below a warning these log secrets, such as the token in the URL of an alert channel.
        **{name: {"level": "WARNING"} for name in ("apprise", "authlib", "httpx2", "urllib3")},
        # A 4xx is the client's to see; here it would only bury our own faults.
        "django.request": {"level": "ERROR" if _level == "WARNING" else _level},
    },
}
