from django import template
from django.utils.html import format_html, format_html_join
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from conversations.contextmap.strips import Cell
from conversations.models import Conversation

register = template.Library()


@register.simple_tag
def strip(cells: list[Cell], conversation: Conversation, query: str) -> SafeString:
    """Cells that lead to their messages. A map has a thousand, which is too many for a template's loop."""
    page = f"{conversation.get_absolute_url()}?{urlencode({'q': query}) + '&' if query else ''}at="
    link = '<a class="{2}" href="{0}{1}#m{1}" title="{3}" tabindex="-1"></a>'
    links = format_html_join("", link, ((page, *cell) for cell in cells))
    return format_html('<div class="strip" aria-hidden="true">{}</div>', links)
