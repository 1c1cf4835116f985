"""Headless Chromium, kept off the network."""

from contextlib import contextmanager

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium(path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


def visit(page, site, path):
    page.goto(f"{site.as_uri()}/{path}")
    page.wait_for_selector("main:not([aria-busy])")
