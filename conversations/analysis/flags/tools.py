"""Whether a tool's result reports a failure. Many bots never set `is_error`, so its opening is read too."""

import re
from typing import Any

from conversations.context.blocks import Block, block_text
from ctxkit import inputs
from ctxkit.errors import Refused

MOST_PARSED = 20_000  # Characters. A failure is short.

_OPENING = re.compile(
    r"""\W{0,3}(?:
        (?i:(?:(?:tool|api|http|server|internal|fatal|unexpected)[ _-]?)?(?:error|exception))
            (?:\ ?\(?\d{3}\)?)?\ ?(?:[:\]>：]|-\ |$)
      | (?i:error)\ (?:[a-z]+ing\b[^\n]*:|while\b|occurred|code:)
      | (?:\w+\.)*[A-Z]\w+(?:Error|Exception)[:(]
      | Traceback\ \(most\ recent\ call\ last\)
      | (?i:(?:an\ )?(?:unexpected\ )?error\ (?:has\ )?occurred|failed(?:\ to\b|:)|tool_use_error)
      | (?i:(?:the\ )?(?:tool|request|call|tool\ call|tool\ execution)\ (?:failed|timed\ out))
      | (?:HTTP\ )?5\d\d:?\ (?i:internal\ server|bad\ gateway|service\ unavailable|gateway\ time)
      | (?i:错误|エラー|오류|ошибка|erreur|fehler|erro|errore)\ ?[:：]
    )""",
    re.VERBOSE,
)


def has_failed(result: Block) -> bool:
    content = result.get("content")
    if result.get("is_error") is True:
        return True
    if isinstance(content, dict):  # A server tool's.
        return str(content.get("type")).endswith("_error")
    text = block_text(result).lstrip()
    if text.startswith("{"):
        return len(text) <= MOST_PARSED and _reports_failure(text)
    return bool(_OPENING.match(text[:200]))


def _reports_failure(text: str) -> bool:
    """A status of "failed" is no sign: it may be that of the payment or the job that was looked up."""
    try:
        fields: dict[str, Any] = {name.lower(): value for name, value in inputs.loads(text).items()}
    except Refused:
        return bool(re.match(r"""\{\s*['"]error['"]: ?['"{](?!['"}])""", text))
    verdicts = [fields[name] for name in ("success", "ok") if isinstance(fields.get(name), bool)]
    if verdicts:
        return not verdicts[0]
    errors = (fields.get(name) for name in ("error", "iserror", "is_error", "exception"))
    return any(errors) or fields.get("status") == "error"
