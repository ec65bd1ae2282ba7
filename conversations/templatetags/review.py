from typing import Any

from django import template
from django.db.models import Q
from django.template import RequestContext

from conversations.models import Conversation, Flag, SavedFilter
from conversations.models.flags import FlagKind
from conversations.review import rates

register = template.Library()

# The writer keeps the others in columns of their own, which are never behind.
_BADGES = {
    FlagKind.TOOL_ERROR: "bad",
    FlagKind.REFUSAL: "warn",
    FlagKind.CUT_OFF: "warn",
    FlagKind.LOOP: "bad",
    FlagKind.WANTS_HUMAN: "warn",
    FlagKind.BAD_FEEDBACK: "bad",
}


@register.filter
def badges(conversation: Conversation) -> list[tuple[str, str]]:
    """Each label with its colour."""
    return [(kind.label, colour) for kind, colour in _BADGES.items() if kind in conversation.flag_kinds]


@register.filter
def url_in(flag: Flag, queue_query: dict[str, str]) -> str:
    return flag.url_in(queue_query)


@register.inclusion_tag("review/saved_filters.html", takes_context=True)
def saved_filters(context: RequestContext) -> dict[str, Any]:
    request: Any = context.request
    page = request.resolver_match.view_name
    visible = SavedFilter.objects.filter(Q(owner=request.user) | Q(is_shared=True), page=page)
    return {
        "saved": visible.select_related("owner").order_by("name"),
        "page": page,
        **{name: context.get(name) for name in ("request", "user", "perms", "csrf_token")},
    }


@register.inclusion_tag("review/app_rates.html")
def flag_rates(app: str) -> dict[str, Any]:
    return {"app": next(iter(rates.by_app(app)), None), "days": rates.DAYS}
