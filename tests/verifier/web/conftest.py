import pytest


@pytest.fixture
def owner(browser, site):
    from tests.verifier.web.owning import Owner  # which needs Playwright, unlike the tests of the API

    def start(type="tabular", data=None, *flags, **tables):
        web = site(*flags)
        return Owner(browser, web, web.subject(type, data, **tables))

    return start
