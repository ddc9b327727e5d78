"""The pages in a real Chromium."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import verifier
from tests.suites import people, write_table
from tests.verifier.coverage import plain
from tests.verifier.report.reading import HOSTILE, KINDS, SHOWN
from verifier.report import page
from verifier.report.extras import Extras

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page on a phone's screen, and lists all that it requests or complains of."""
    tab, events = browser.new_page(viewport={"width": 360, "height": 640}, offline=True), []
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))

    def open_page(html):
        (path := tmp_path / "report.html").write_text(html)
        events.clear()
        tab.goto(path.as_uri())
        events.remove(path.as_uri())
        return tab, events

    yield open_page
    tab.close()


def test_no_page_makes_a_request_or_an_element_of_a_name(answers, visit):
    for kind in KINDS:
        extras = Extras(profile=answers["profile"] if kind == "violated" else None)
        tab, events = visit(page(answers[kind], command=[HOSTILE], extras=extras))
        assert tab.locator("script, img, #x").count() == 0, kind
        assert SHOWN.replace("/", "") in tab.text_content("body"), kind
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, kind
        assert tab.evaluate("getComputedStyle(document.querySelector('dl')).marginTop") == "8px", kind
        assert events == [], kind


@pytest.mark.parametrize("command", ["coverage", "generate"])
def test_names_of_layers_files_and_columns_stay_text(command, tmp_path, visit):
    model = plain.random_network(np.random.default_rng(0), [2, 4, 3])[0]
    model.graph.node[-1].output[0] = model.graph.output[0].name = f"y{HOSTILE}"
    stem = tmp_path / HOSTILE.replace("/", "")
    onnx.save(model, f"{stem}.onnx")
    with Path(f"{stem}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[f"a{HOSTILE}", "b"], [0.1, 0.7], [-0.5, 0.2], [0.9, -0.8]])
    make = verifier.measure_coverage if command == "coverage" else verifier.generate_tests
    tab, events = visit(page(make(f"{stem}.onnx", f"{stem}.csv"), command=[HOSTILE]))
    assert tab.locator("script, #x, img:not([src^='data:'])").count() == 0
    assert SHOWN.replace("/", "") in tab.text_content("body")
    assert (tab.evaluate("document.documentElement.scrollWidth"), events) == (360, [])


def test_a_suites_names_cells_and_replies_stay_text(desk, visit):
    rows = [
        {HOSTILE: f"{HOSTILE}{row['sex']}", "income": row["income"], "outcome": "a"} for row in people(60)
    ]
    write_table("train.csv", rows)
    properties = (
        "[properties.correctness]\n[properties.individual_discrimination]\nprotected = [0]\ncases = 20"
    )
    tab, events = visit(page(desk.collect(properties, lambda row: row[HOSTILE]), command=[HOSTILE]))
    assert tab.locator("script, img, #x").count() == 0
    assert SHOWN in tab.text_content("body")
    assert (tab.evaluate("document.documentElement.scrollWidth"), events) == (360, [])


def test_pictures_load(answers, visit):
    result, pixels = answers["label"], tuple(np.linspace(0, 1, 80))
    found = replace(result.counterexample, x=pixels, x_prime=pixels[::-1])
    result = replace(
        result, counterexample=found, failures=None, question=result.question | {"input_names": None}
    )
    tab, events = visit(page(result, extras=Extras(shape=(1, 8, 10))))
    assert (tab.evaluate("[...document.images].map(image => image.naturalWidth)"), events) == ([10] * 3, [])


def test_the_policy_would_stop_markup_that_got_in(answers, visit):
    markup = "<script>document.title = 'ran'</script><style>h1 { display: none }</style><h1>"
    tab, events = visit(page(answers["holds"]).replace("<h1>", markup))
    assert (tab.title() != "ran", tab.is_visible("h1")) == (True, True)
    assert [event for event in events if "Content Security Policy" in event]


def test_rows_can_be_picked_on_screen_and_all_are_printed(answers, visit):
    tab, _ = visit(page(answers["batch"]))
    statuses = tab.locator(".status:visible")
    for status, count in answers["batch"].counts.items():
        tab.get_by_label(f"{status} ({count})").check()
        assert statuses.all_inner_texts() == [status] * count
    tab.emulate_media(media="print")
    assert statuses.count() == len(answers["batch"].rows)
