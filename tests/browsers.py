"""A real Chromium."""

import shutil

import pytest

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    if (path := next(filter(None, map(shutil.which, _NAMES)), None)) is None:
        pytest.skip("needs Chromium on PATH, such as Debian's package chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
