"""What an operator does on a page."""


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
    page.wait_for_load_state()


def press(page, name):
    page.get_by_role("button", name=name).first.click()
    page.wait_for_load_state()


def search(page, query):
    page.get_by_role("searchbox").first.fill(query)
    page.keyboard.press("Enter")
    page.wait_for_url("**/conversations/?*q=*")


def verdict(page, strategy):
    """Whether the strategy's row on the context map holds what is in the Find box."""
    return page.locator(f"[data-strategy={strategy}] .verdict")


def rewrite_summary(page, text):
    page.locator("#summary").get_by_role("link", name="Edit").click()
    page.locator("#summary textarea").fill(text)
    press(page, "Save")
