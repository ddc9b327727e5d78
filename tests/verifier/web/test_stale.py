"""A page that is out of date, in another tab or after Back, undoes nothing."""

import pytest

from tests.verifier.web.owning import ROWS, Owner

pytestmark = pytest.mark.slow

MODEL = {"url": "http://127.0.0.1:1/", "preset": "mlflow"}


def test_a_stale_page_of_the_data_keeps_both_tabs_changes(owner, browser):
    first = owner(data="train.csv", keys={"label": "outcome"})
    second = Owner(browser, first.web, first.subject)
    second.give("other.csv", ROWS)
    second.use(debt="category", region="leave out")
    second.send()
    saved = second.suite
    first.use(age="category")
    first.send()
    assert (first.suite, "data, the use of region, the use of debt" in first.said) == (saved, True)
    first.send()
    assert first.suite["subject"] == saved["subject"] | {"categorical": ["debt", "age"]}


def test_stale_pages_of_the_model_and_the_properties_do_too(owner):
    properties = {"correctness": {}, "individual_discrimination": {"protected": ["sex"]}}
    user = owner(data="train.csv", keys={"label": "outcome"}, model=MODEL, properties=properties)
    user.open("model")
    user.web.api.put(f"{user.subject}/model", json=MODEL | {"preset": "kserve", "retries": 1})
    user.fill({"retries": "2"})
    user.press("Save and continue")
    assert (user.suite["model"]["retries"], "out of date" in user.said) == (1, True)
    user.press("Save and continue")
    assert user.suite["model"] == MODEL | {"preset": "kserve", "retries": 2}

    elsewhere = {"individual_discrimination": {"protected": ["sex", "age"], "cases": 50}}
    user.web.api.put(f"{user.subject}/properties", json=elsewhere)
    user.tab.locator("[name='individual_discrimination.protected'][value=region]").check()
    user.press("Save")
    assert (user.suite["properties"], "out of date" in user.said) == (elsewhere, True)
    user.press("Save")
    merged = {"protected": ["sex", "age", "region"], "cases": 50}
    assert user.suite["properties"] == {"individual_discrimination": merged}

    user.open("properties")
    user.web.api.put(f"{user.subject}/model", json=MODEL | {"url": "http://127.0.0.1:2/"})
    user.press("Run")
    assert "Changed since it was opened: the model." in user.said


def test_back_shows_the_saved_settings(owner):
    user = owner(data="train.csv", keys={"label": "outcome"})
    user.give("other.csv", ROWS)
    user.use(debt="category")
    user.send()
    saved = user.suite
    for _ in range(2):
        user.tab.go_back()
    assert user.tab.get_by_label("Use of debt").input_value() == "categorical"
    user.send()
    assert (user.suite, user.tab.url.endswith("/model")) == (saved, True)
