from playwright.sync_api import expect

from ctxadmin.models import ApiKey

SMUGGLE = """() => {
    window.blocked = [];
    document.addEventListener("securitypolicyviolation", event => blocked.push(event.effectiveDirective));
    const other = location.origin.replace("localhost", "127.0.0.1");
    document.body.insertAdjacentHTML("beforeend", `<img src="${other}/static/logo.svg" onerror="ran = 1">`);
    document.body.append(Object.assign(document.createElement("script"), {text: "ran = 1"}));
}"""


def test_the_browser_runs_no_inline_script_and_loads_nothing_from_another_origin(page):
    page.goto("/status/")
    page.evaluate(SMUGGLE)
    page.wait_for_function("() => blocked.length === 3")
    assert sorted(page.evaluate("blocked")) == ["img-src", "script-src-attr", "script-src-elem"]
    assert page.evaluate("window.ran") is None
    page.errors.clear()


def test_a_key_is_made_and_is_revoked_only_after_a_confirmation(page):
    page.goto("/keys/")
    page.get_by_label("Name").fill("support-bot")
    page.get_by_role("button", name="Make key").click()
    assert ApiKey.hash(page.locator("#secret").inner_text()) == ApiKey.objects.get().digest
    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Revoke").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Revoked", exact=True)).to_be_visible()
