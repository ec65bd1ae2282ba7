import ast
import html
import re

import pytest
from django.urls import reverse

from ctxadmin.models import ApiKey
from tests.conftest import ApiClient
from tests.support.claude import message
from tests.support.spans import export, model_span, span
from tests.support.stored import tables_holding


def form_of(client):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get("/connect/").text)[1]
    return {"name": "bot", "scope": "record", "csrfmiddlewaretoken": token}


@pytest.fixture
def page(admin_client):
    """The Connect page, just after its key was made."""
    made = admin_client.post("/connect/", form_of(admin_client))
    made.bot = ApiClient(headers={"Authorization": f"Bearer {made.context['secret']}"})
    url = reverse("connect:status", args=[made.context["key"].pk])
    made.is_green = lambda: "Connected" in admin_client.get(url).text
    return made


def test_only_a_call_with_its_own_key_turns_the_page_green(page, api, admin_client):
    page.bot.get("/users/u/budget")
    page.bot.post("/calls", {"user_id": "u", "error": "Overloaded"})
    assert api.post("/calls", {"user_id": "other", "response": message()}).status_code == 200
    assert not page.is_green()
    assert "Connected" not in admin_client.get("/connect/").text

    page.bot.post("/calls", {"user_id": "u", "response": message()})
    assert page.is_green()


@pytest.mark.parametrize("url", ["connect:index", "create_key"])
def test_a_reload_shows_the_same_key_and_a_new_form_makes_another(admin_client, url):
    form = form_of(admin_client)
    first, reloaded, other = (
        admin_client.post(reverse(url), each).context["secret"]
        for each in (form, form, form_of(admin_client))
    )
    assert first == reloaded != other
    assert ApiKey.objects.count() == 2
    assert tables_holding(first) == tables_holding(form["csrfmiddlewaretoken"]) == set()


def test_a_reload_does_not_bring_a_revoked_key_back(admin_client):
    form = form_of(admin_client)
    admin_client.post("/connect/", form).context["key"].revoke()
    assert "This key has been revoked" in admin_client.post("/connect/", form).text
    assert ApiKey.objects.get().revoked_at


def test_a_trace_turns_it_green_once_it_holds_a_model_call(page):
    page.bot.post("/v1/traces", export("shop", span({"http.request.method": "GET"})))
    assert not page.is_green()
    page.bot.post("/v1/traces", export("shop", model_span()))
    assert page.is_green()


def test_every_python_snippet_is_valid_python(page):
    snippets = [html.unescape(text) for text in re.findall(r"<pre .*?>(.*?)</pre>", page.text, re.DOTALL)]
    python = [text for text in snippets if re.match(r"import \w+\n", text)]
    assert len([ast.parse(text) for text in python]) == 11


def test_the_gateway_comes_first_and_its_form_makes_a_gateway_key(admin_client, settings):
    settings.GATEWAY_URL = "https://gateway.example.com"
    made = admin_client.post("/connect/", {"gateway-name": "shop", "gateway-scope": "full"})
    secret = made.context["gateway_secret"]

    assert (ApiKey.find(secret).name, ApiKey.find(secret).scope) == ("shop", "gateway")
    assert re.search(r"<pre .*?>(.*?)</pre>", made.text, re.DOTALL)[1].split() == [
        *("export", "ANTHROPIC_BASE_URL=https://gateway.example.com"),
        *("export", f"ANTHROPIC_API_KEY={secret}"),
    ]
    assert made.text.count(secret) == 1
    assert "No gateway is running" in made.text
    assert "x-api-key: sample" not in made.text
