from typing import Any

from django import template

from ctxadmin.demo import loading

register = template.Library()


@register.inclusion_tag("demo/banner.html", takes_context=True)
def sample_banner(context: template.Context) -> dict[str, Any]:
    return {"is_present": loading.is_present(), "perms": context["perms"]}
