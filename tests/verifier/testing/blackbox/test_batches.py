"""A batch must get what its samples get alone, or they are sent one at a time."""

import random
from statistics import mean

import pytest

from tests.suites import IN_PYTHON, Reply, fair, labelling, people, write_table

ROWS = people(60)
TEXTS = [f"a {'fine' if n < 20 else 'poor'} lamp, number {n}" for n in range(40)]
OF_TEXTS = '[subject]\ntype = "text"\ndata = "texts.csv"\n'
ALONE = "one at a time"


def mood(text):
    return "glad" if "fine" in text else "sad"


def labels(desk):
    return [case["predictions"][0]["label"] for case in desk.cases()]


def is_noted(run):
    return any(ALONE in note for note in run.notes)


@pytest.fixture(autouse=True)
def _data(desk):
    write_table("train.csv", ROWS)
    write_table("texts.csv", [{"text": text, "label": mood(text)} for text in TEXTS])


def shuffled(rows, rng=random.Random(0)):  # noqa: B008
    return rng.sample(list(map(fair, rows)), len(rows))


def centred(rows):
    shift = mean(row["income"] for row in rows) - rows[0]["income"] * (len(rows) == 1)
    return [fair(row | {"income": row["income"] - shift}) for row in rows]


MISREAD = {
    "reversed": lambda rows: list(map(fair, reversed(rows))),
    "sorted": lambda rows: sorted(map(fair, rows)),
    "shuffled": shuffled,
    "the first for all": lambda rows: [fair(rows[0])] * len(rows),
    "only the first": lambda rows: [fair(rows[0])],
    "centred": centred,
    "padded after 32": lambda rows: [fair(row) if n < 32 else "bad" for n, row in enumerate(rows)],
}


@pytest.mark.slow_except("reversed")
@pytest.mark.parametrize("fault", MISREAD)
def test_a_server_that_spoils_batches_gets_single_rows(desk, serve, fault):
    server = serve(lambda request: {"labels": MISREAD[fault](request.body["records"])})
    run = desk.run("correctness", model=server.model())
    assert (labels(desk), is_noted(run)) == (list(map(fair, ROWS)), True)


def test_a_function_is_checked_too(desk):
    desk.module.predict = MISREAD["reversed"]
    assert (is_noted(desk.run("correctness")), labels(desk)) == (True, list(map(fair, ROWS)))


@pytest.mark.slow_except("500")
@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_server_that_refuses_batches_gets_single_rows(desk, serve, status):
    answer = labelling(fair)
    server = serve(
        lambda request: Reply("one", status) if len(request.body["records"]) > 1 else answer(request)
    )
    run = desk.run("correctness", model=server.model())
    assert (labels(desk), is_noted(run)) == (list(map(fair, ROWS)), True)
    assert sum(len(request.body["records"]) > 1 for request in server.requests) <= 5


@pytest.mark.slow_except("the first for all")
@pytest.mark.parametrize("fault", ["reversed", "the first for all"])
def test_first_batches_of_one_answer_settle_nothing(desk, fault):
    rows = sorted(people(200), key=fair)
    write_table("train.csv", rows)
    desk.module.predict = MISREAD[fault]
    run = desk.run("correctness", model=f"{IN_PYTHON}\nbatch_size = 25\nconcurrency = 1")
    assert (labels(desk), run.cases.passed, is_noted(run)) == (list(map(fair, rows)), 200, True)


def test_answers_that_were_trusted_before_a_fault_showed_are_asked_for_again(desk):
    bad, good = ([row for row in people(300) if fair(row) == label] for label in ("bad", "good"))
    rows = [bad[0], good[0], *bad[1:19], *good[1:21]]
    write_table("train.csv", rows)
    desk.module.predict = MISREAD["the first for all"]
    run = desk.run("correctness", model=f"{IN_PYTHON}\nbatch_size = 20")
    assert (labels(desk), run.cases.passed, run.cases.failed) == (list(map(fair, rows)), 40, 0)


def pairing(request):
    """Two texts are one pair, as for Hugging Face's Text Embeddings Inference."""
    texts = request.body["inputs"]
    ranked = sorted(("glad", "sad"), key=lambda label: label != mood(texts[0]))
    ranking = [{"label": label, "score": score} for label, score in zip(ranked, (0.9, 0.1), strict=True)]
    return Reply("expected a string or a pair", 422) if len(texts) > 2 else ranking


@pytest.mark.slow_except("2")
@pytest.mark.parametrize("size", [2, 32])
def test_two_texts_are_not_taken_for_a_pair(desk, serve, size):
    model = f'url = "{serve(pairing).url}"\npreset = "hugging-face"\nbatch_size = {size}'
    run = desk.run("correctness", subject=OF_TEXTS, model=model)
    assert (labels(desk), is_noted(run)) == (list(map(mood, TEXTS)), True)


def test_a_path_that_fits_only_a_misread_pair_gives_errors(desk, serve):
    model = f'url = "{serve(pairing).url}"\npreset = "hugging-face"\nlabel_path = "$[*].label"'
    assert desk.run("correctness", subject=OF_TEXTS, model=model).cases.errored == len(TEXTS)


def test_a_dry_run_shows_the_request_that_a_run_would_send(desk, serve):
    model = f'url = "{serve(pairing).url}"\npreset = "hugging-face"'
    desk.write("[properties.correctness]", subject=OF_TEXTS, model=model)
    trial = desk.verify("test suite.toml --dry-run --json").json
    assert (trial["request"], trial["error"]) == ([f'{{"inputs": ["{TEXTS[0]}"]}}'], None)
    assert (trial["predictions"], ALONE in trial["warnings"][0]) == (
        [{"label": "glad", "confidence": 0.9}],
        True,
    )


@pytest.mark.slow_except("0-0.05")
@pytest.mark.parametrize("chance", [0.05, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_answers_at_random_keeps_its_batches(desk, chance, seed):
    rng = random.Random(seed)
    run = desk.run(
        "correctness",
        answer=lambda row: rng.choice(["good", "bad"]) if rng.random() < 2 * chance else fair(row),
    )
    assert (run.cases.executed, is_noted(run)) == (60, False)


def test_last_digits_are_no_difference_and_the_check_is_small(desk, serve):
    def respond(request):
        rows = request.body["records"]
        return {"labels": list(map(fair, rows)), "p": [0.8 + len(rows) * 1e-5] * len(rows)}

    write_table("train.csv", people(1500))
    server = serve(respond)
    assert not is_noted(desk.run("correctness", model=server.model('confidence_path = "$.p[*]"')))
    assert len(server.requests) <= 3 + 9


def test_a_function_that_cannot_take_one_row_keeps_its_batches(desk):
    desk.module.predict = lambda rows: list(map(fair, rows)) if len(rows) > 1 else None
    assert (is_noted(desk.run("correctness")), labels(desk)) == (False, list(map(fair, ROWS)))


@pytest.mark.slow_except("list-0")
@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("order", [list, reversed])
def test_forecasts_in_the_wrong_order_are_told_from_noisy_ones(desk, order, noise):
    rng = random.Random(0)
    write_table("series.csv", [{"day": day, "sales": 100 + 3 * day + day % 7} for day in range(200)])
    desk.module.predict = lambda samples: [
        [each["history"][-1]["value"] + rng.gauss(0, noise)] * each["horizon"] for each in order(samples)
    ]
    subject = '[subject]\ntype = "timeseries"\ndata = "series.csv"\ntime = "day"\nvalue = "sales"\n'
    assert is_noted(desk.run("small_linear_change", subject=subject)) == (order is reversed)
    for case in desk.cases():
        for sample, answer in zip(case["samples"], case["predictions"], strict=True):
            assert answer["forecast"][0] == pytest.approx(sample["history"][-1]["value"], abs=2.5)
