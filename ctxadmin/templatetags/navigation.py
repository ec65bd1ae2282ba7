from dataclasses import dataclass
from typing import Any

from django import template
from django.template import RequestContext
from django.urls import reverse

register = template.Library()


@dataclass(frozen=True)
class Link:
    label: str
    icon: str
    url_name: str
    permission: str = ""


SECTIONS = {
    "": [
        Link("Overview", "home", "overview"),
        Link("Conversations", "chat", "conversations:list", "conversations.view_conversation"),
        Link("Apps", "bot", "apps:index", "conversations.view_agent"),
        Link("Strategy lab", "flask", "lab:index", "conversations.view_conversation"),
        Link("Policies", "layers", "policies:index", "conversations.view_policy"),
        Link("Costs", "chart", "costs:index", "costs.view_charge"),
    ],
    "Data": [
        Link("Connect", "plug", "connect:index", "ctxadmin.add_apikey"),
        Link("Import", "upload", "transfer:index", "conversations.add_conversation"),
        Link("Privacy", "shield", "privacy", "ctxadmin.view_auditentry"),
    ],
    "System": [
        Link("Status", "activity", "status", "ctxadmin.view_heartbeat"),
        Link("API keys", "key", "keys", "ctxadmin.view_apikey"),
        Link("People", "person", "people", "auth.change_user"),
        Link("Admin", "table", "admin:index", "auth.view_user"),
        Link("API", "code", "api:openapi-view"),
    ],
}


@register.inclusion_tag("navigation.html", takes_context=True)
def navigation(context: RequestContext) -> dict[str, Any]:
    request = context.request
    sections = {
        title: [
            (link, reverse(link.url_name))
            for link in links
            if not link.permission or request.user.has_perm(link.permission)
        ]
        for title, links in SECTIONS.items()
    }
    enclosing = [url for links in sections.values() for _, url in links if request.path.startswith(url)]
    return {"sections": sections, "current": max(enclosing, key=len)}
