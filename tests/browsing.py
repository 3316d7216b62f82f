"""Visiting the dashboard in headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@contextmanager
def visiting(browser, url, width=1200, scheme="light", requests_fail=False):
    """Fails on an error in the page, and on a request to anywhere else."""
    context = browser.new_context(
        viewport={"width": width, "height": 800},
        color_scheme=scheme,
        ignore_https_errors=url.startswith("https://localhost:"),  # The test's own certificate.
    )
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []

    def note(line):
        if line.type == "error" and not (requests_fail and "Failed to load resource" in line.text):
            faults.append(line.text)

    page.on("pageerror", faults.append)
    page.on("console", note)
    page.on(
        "request",
        lambda sent: sent.url.removeprefix("blob:").startswith(url) or faults.append(sent.url),
    )

    def show(path, exists=True):
        page.goto(f"{url}/#/{path}")
        expect(page.locator("main")).to_have_attribute("data-shown", f"#/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (page.locator("h1").inner_text() != "Cannot show this") == exists

    yield page, show
    context.close()
    assert faults == []


def unlock(page, secret):
    page.locator("#token").fill(secret)
    page.keyboard.press("Enter")


def audit_in(page):
    page.locator("#audit").click()
    return page.locator("section", has=page.locator("#audit"))
