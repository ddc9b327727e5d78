"""The pages keep what the user chose, guess the rest anew, and say what no longer applies."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.suites import Reply, fair, labelling, write_table
from tests.verifier.web.owning import DIGITS, ROWS, model_at

pytestmark = pytest.mark.slow


def with_a_bad_cell(rows):
    return [*rows[:7], rows[7] | {"income": "unknown!"}, *rows[8:]]


def test_choices_follow_the_columns_names_into_another_file(owner):
    user = owner()
    user.give("a.csv", ROWS)
    user.use(debt="category", region="leave out")
    user.send()
    chosen = {"label": "outcome", "categorical": ["debt"], "ignore": ["region"]}
    assert user.keys == chosen
    user.give("turned.csv", [dict(reversed(row.items())) for row in ROWS])
    assert (user.keys, "in another order" in user.said) == (chosen, True)
    user.give(
        "wider.csv", [{"score": place % 7, **row, "target": place % 2} for place, row in enumerate(ROWS)]
    )
    assert (user.keys, "'score' is new, and is an amount" in user.said) == (chosen, True)
    user.give("wrong.csv", [{"age": row["age"], "income": row["income"]} for row in ROWS])
    assert user.keys == {}
    assert ("no 'outcome', the label column" in user.said, "'debt'" in user.said) == (True, True)
    user.give("a.csv")
    assert user.keys == chosen


def test_a_corrected_cell_makes_an_amount_again(owner, serve):
    user = owner(model=model_at(serve(labelling(fair))))
    user.give("train.csv", with_a_bad_cell(ROWS))
    assert "line 9, column 'income'" in user.said
    user.send()
    assert "'unknown!'" in user.tab.get_by_role("alert").inner_text()
    user.give("train.csv", ROWS)
    assert user.tab.get_by_label("Use of income").input_value() == "amount"
    user.send()
    user.open("properties")
    user.run("adversarial_robustness")
    assert user.web.api.get("/collections/1").json()["runs"][0]["cases"]["failed"] > 0


def test_a_stray_cell_can_be_declared_a_category_and_that_choice_is_kept_aloud(owner):
    user = owner()
    user.give("train.csv", with_a_bad_cell(ROWS))
    user.use(income="category")
    user.send()
    assert user.tab.url.endswith("/model")
    user.give("train.csv", ROWS)
    assert (user.keys["categorical"], "still a category, as you chose" in user.said) == (["income"], True)


def test_a_label_that_looks_like_amounts_can_be_declared_codes(owner):
    user = owner(data="train.csv")
    user.use(income="label")
    user.send()
    assert ("holds amounts" in user.said, user.keys) == (True, {})
    user.use(income="label, of codes")
    user.send()
    user.give("other.csv", ROWS)
    assert user.keys == {"label": "income", "categorical": ["income"]}


def test_a_subject_of_the_last_release_keeps_its_choices_but_not_its_guesses(owner):
    """That release listed every column of text as a category, and kept nothing beside the suite."""
    write_table("train.csv", with_a_bad_cell(ROWS))
    keys = {"label": "band", "categorical": ["sex", "age", "income", "outcome"], "ignore": ["region"]}
    user = owner(data="train.csv", keys=keys, properties={"group_discrimination": {"protected": ["sex"]}})
    next(Path(".verify").rglob("choices.json")).unlink()
    user.send()
    assert user.keys == keys
    user.give("train.csv", [{name: row[name] for name in row if name != "sex"} for row in ROWS])
    assert user.keys == keys | {"categorical": ["age"]}
    assert "'income' was a category, and is now an amount" in user.said
    assert "Protected of group discrimination names 'sex', which the data lacks" in user.said
    assert user.suite["properties"] == {"group_discrimination": {"protected": ["sex"]}}


def test_the_series_is_guessed_anew(owner):
    days = [{"day": f"2024-01-{day:02}", "load": 3.5 * day} for day in range(1, 29)]
    several = [{"shop": shop, **row} for shop in "ab" for row in days]
    user = owner("timeseries")
    user.give("shops.csv", several)
    user.open("properties")
    user.fill({"unordered_data.horizon": "3"})
    user.press("Save")
    assert user.suite["properties"]["unordered_data"] == {"series": "shop", "horizon": 3}
    user.give("one.csv", days)
    assert (user.suite["properties"]["unordered_data"], "now one series" in user.said) == (
        {"horizon": 3},
        True,
    )
    user.give("items.csv", [{"item": item, **row} for item in "xy" for row in several])
    user.open("properties")
    for name in ("item", "shop"):
        assert user.tab.locator(f"[name='unordered_data.series'][value={name}]").is_checked()
    user.fill({"unordered_data.gate_on": "value"})
    user.press("Save")
    user.give("more.csv", [{**row, "item": item} for item in "xyz" for row in several])
    chosen = {"series": ["item", "shop"], "horizon": 3, "gate_on": "value"}
    assert user.suite["properties"]["unordered_data"] == chosen


def test_names_carry_the_settings_along_and_do_not_outlive_their_file(owner):
    Path("bare.csv").write_text(
        "".join(f"{row['sex']},{row['age']},{row['income']},{row['outcome']}\n" for row in ROWS)
    )
    properties = {
        "group_discrimination": {"protected": ["column_0"], "min": {"disparate_impact.column_0": 0.9}}
    }
    keys = {"label": 3, "categorical": ["column_1"]}
    user = owner(data="bare.csv", keys=keys, properties=properties, **{"what-if": {"column_2": {"min": 30}}})
    before = user.suite
    user.send(names="sex, age")
    assert (user.suite, user.tab.get_by_label("Names").input_value()) == (before, "sex, age")
    user.send(names="sxe, age, income, outcome")
    user.send(names="sex, age, income, outcome")
    chosen, names = {"label": "outcome", "categorical": ["age"]}, ["sex", "age", "income", "outcome"]
    assert (user.keys, user.suite["what_if"]) == (chosen | {"names": names}, {"income": {"min": 30}})
    assert user.suite["properties"] == {
        "group_discrimination": {"protected": ["sex"], "min": {"disparate_impact.sex": 0.9}}
    }
    Path("shorter.csv").write_text(Path("bare.csv").read_text().partition("\n")[2])
    user.give("shorter.csv")
    assert (user.keys["names"], "is kept for this file" in user.said) == (names, True)
    user.give("headed.csv", [{name: row[name] for name in reversed(names)} for row in ROWS])
    assert (user.keys, "is not used for this file" in user.said) == (chosen, True)


def test_a_refused_upload_changes_nothing_and_an_encoding_serves_one_file(owner):
    keys = {"label": "outcome", "ignore": ["region"]}
    user = owner(data="train.csv", keys=keys, properties={"correctness": {"min": 0.9}})
    before = user.suite
    Path("empty.csv").touch()
    Path("notes.pdf").write_text("notes")
    write_table("new.csv", [row | {"sex": "ж" if row["sex"] == "female" else "м"} for row in ROWS])
    Path("old.csv").write_bytes(Path("new.csv").read_text("utf-8").encode("cp1251"))
    for name in ("empty.csv", "notes.pdf", "old.csv"):
        user.give(name)
        assert (user.suite, name in user.said, "Nothing was changed" in user.text) == (before, True, True)
    user.tab.get_by_label("Encoding").fill("cp1251")
    user.send()
    assert (user.keys, "ж" in user.text) == (keys | {"encoding": "cp1251"}, True)
    user.give("new.csv")
    assert (user.keys, "ж" in user.text, "Encoding (cp1251)" in user.said) == (keys, True, True)
    assert user.suite["properties"] == before["properties"]


def test_a_first_file_can_be_given_its_encoding(owner):
    Path("texts.csv").write_bytes("text,label\nun café,good\ndéjà vu,bad\n".encode("cp1252"))
    user = owner("text")
    user.give("texts.csv")
    user.send(encoding="cp1252")
    assert (user.keys, "un café" in user.text) == (
        {"encoding": "cp1252", "text": "text", "label": "label"},
        True,
    )


def test_too_large_an_upload_is_not_sent(owner):
    user = owner("tabular", "train.csv", "--max-upload", "1")
    Path("large.csv").write_bytes(b"1\n" * 600_000)
    user.fill({"data.upload": "large.csv"})
    assert "up to 1 MB" in user.tab.locator("[name='data.upload']").evaluate(
        "field => field.validationMessage"
    )


def test_a_mistyped_column_changes_nothing(owner):
    rows = [{"text": f"Note {n}", "body": f"It is item {n}", "mood": "ab"[n % 2]} for n in range(30)]
    write_table("texts.csv", rows)
    keys = {"text": "body", "relabel": {"a": "good"}}
    user = owner("text", "texts.csv", keys=keys, properties={"typo": {"variants": 7}})
    before = user.suite
    user.send(label="modo")
    assert (user.suite, "did you mean 'mood'" in user.said) == (before, True)
    user.send(label="mood")
    assert (user.keys, user.suite["properties"]) == (keys | {"label": "mood"}, before["properties"])
    user.open("data")
    user.send(names="title, review, stars")
    assert (user.keys["text"], user.keys["label"]) == ("review", "stars")


def test_a_failed_trial_leaves_the_saved_model(owner, serve):
    working, broken = serve(labelling(fair)), serve(lambda _: Reply("no", 400))
    user = owner(data="train.csv", keys={"label": "outcome"}, model=model_at(working))
    user.open("model")
    for fields in ({"url": broken.url}, {"url": working.url, "template": "{{rekords}}"}):
        user.fill(fields)
        user.press("Try one request")
        assert (user.suite["model"], "not saved" in user.text) == (model_at(working), True)
        assert user.tab.locator("[name=url]").input_value() == fields["url"]
    user.tab.get_by_role("radio", name="In an ONNX file").check()
    user.fill({"onnx.upload": DIGITS})
    user.press("Try one request")
    assert user.suite["model"] == model_at(working)
    user.press("Save and continue")
    assert "url" not in user.suite["model"]
    user.open("model")
    user.tab.get_by_role("radio", name="Behind an endpoint").check()
    user.press("Save and continue")
    assert user.suite["model"] == model_at(working)


def test_an_unticked_property_keeps_its_settings(owner):
    group = {"protected": ["region", "sex"], "favourable": "good", "min": {"disparate_impact.sex": 0.9}}
    properties = {"group_discrimination": group, "correctness": {"min": 0.9}}
    keys = {"label": "outcome", "columns": ["income", "age"]}
    user = owner(data="train.csv", keys=keys, properties=properties)
    for is_ticked, expected in ((False, {"correctness": {"min": 0.9}}), (True, properties)):
        user.open("properties")
        user.tab.get_by_role("checkbox", name="Group discrimination").set_checked(is_ticked)
        user.press("Save")
        assert user.suite["properties"] == expected
    user.open("data")
    user.tab.locator("[name=columns][value=debt]").check()
    user.send()
    assert user.keys["columns"] == ["income", "age", "debt"]


def test_running_an_old_collection_again_names_the_present_model(owner, serve):
    old, new = serve(labelling(fair)), serve(labelling(fair))
    user = owner(
        data="train.csv",
        keys={"label": "outcome"},
        model=model_at(old),
        properties={"correctness": {"cases": 5}},
    )
    user.web.when(run := user.web.start(user.subject))
    user.web.api.put(f"{user.subject}/model", json=model_at(new))
    user.tab.goto(user.web.url + run)
    user.press("Change and run again", "link")
    assert f"The model was {old.url}, and is now {new.url}." in user.said
    assert f"A run tests {new.url}, with train.csv" in user.text
    user.press("Go back to those settings")
    assert (user.suite["model"], f"A run tests {old.url}" in user.text) == (model_at(old), True)


def test_raw_images_show_their_range_and_are_asked_for_a_scale(owner):
    images = np.random.default_rng(0).integers(0, 256, (20, 8, 8), np.uint8)
    np.save("raw.npy", images)
    np.save("scaled.npy", images / 255)
    user = owner("network", properties={"triplet_coverage": {"min": 0}})
    user.web.api.put(
        f"{user.subject}/model", json={"onnx": user.web.upload(user.subject, DIGITS).json()["file"]}
    )
    user.give("raw.npy")
    assert ("values from 0 to 255" in user.text, "raw pixels" in user.said) == (True, True)
    assert user.web.when(user.web.start(user.subject))["status"] == "inconclusive"
    user.send(data_scale="1/255")
    assert "raw.npy (20 rows, with values from 0 to 255, which are multiplied by 1/255)" in user.text
    user.give("scaled.npy")
    assert "Data scale (1/255) was set for raw.npy" in user.said


def test_guessed_properties_follow_a_new_name_and_change_aloud(owner):
    user = owner()
    user.give("a.csv", ROWS)
    assert user.said == ""
    user.send(names=", ".join({"age": "years", "sex": "s"}.get(name, name) for name in ROWS[0]))
    protected = {name: each.get("protected") for name, each in user.suite["properties"].items()}
    assert (protected["individual_discrimination"], protected["group_discrimination"]) == (
        ["s", "years"],
        ["s"],
    )
    user.give("fewer.csv", [{name: row[name] for name in row if name != "sex"} for row in ROWS])
    assert "group_discrimination" not in user.suite["properties"]
    assert "Group discrimination, which protected 's', is no longer ticked" in user.said
    assert "Individual discrimination protected 's', 'years', and now protects 'age'" in user.said
    assert "later one" not in user.said
    user.give("b.csv", ROWS)
    assert "Group discrimination is now ticked under Properties, and protects 'sex'" in user.said


def test_a_stray_cell_in_a_series_is_not_confirmed(owner):
    days = [{"day": f"2024-01-{day:02}", "load": 3.5 * day, "price": day % 3} for day in range(1, 29)]
    write_table("bad.csv", [*days[:5], days[5] | {"load": "x"}, *days[6:]])
    user = owner("timeseries", "bad.csv", keys={"time": "day", "value": "load"})
    shown = user.said
    user.send()
    assert user.tab.url.endswith("/data")
    for said in (shown, user.said):
        assert re.search("line 7, column 'load'.*; correct it, and upload the file again.$", said)


def test_a_column_of_lists_is_left_out(owner):
    Path("rows.json").write_text(json.dumps([row | {"tags": [1, 2]} for row in ROWS]))
    user = owner()
    user.give("rows.json")
    assert "lists or records" in user.text
    user.send()
    assert (user.keys["ignore"], user.tab.url.endswith("/model")) == (["tags"], True)
    user.web.api.put(f"{user.subject}/data", json={"data": user.suite["subject"]["data"]})
    user.open("data")
    assert 'set its use to "leave out"' in user.said
