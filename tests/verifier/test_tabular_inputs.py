"""Tables, data frames and distributions are matched to a model's columns by name, or refused with the cause."""

import csv

import numpy as np
import onnx
import pytest
from scipy import stats

import verifier
from tests import tabular
from tests.frontends.onnx.models import build
from verifier import Data, Independent, InputError
from verifier.api.inputs import distribution_of, read_inputs
from verifier.cli import main
from verifier.probability.distributions import read_distribution

HEADER = "plan,id,age,Income (k),city\n"
ROWS = [[30, 1, 2.5, 0], [41, 0, 3.5, 2]]
SHARES = [stats.randint(20, 60), {"Zürich": 0.25, "Oslo": 0.75}, stats.uniform(1, 5), {"10": 1}]
NAMES = ["age", "city", "Income (k)", "plan"]


def loan_model(cities='"Oslo", "Zürich"'):
    body = f"""c = ai.onnx.ml.OneHotEncoder<cats_strings=[{cities}], zeros=0>(city)
               p = ai.onnx.ml.OneHotEncoder<cats_strings=["01", "02", "10"]>(plan)
               i = ai.onnx.ml.Imputer<imputed_value_floats=[3.5], replaced_value_float=nan>(Income__k_)
               a = Cast<to=1>(age) u = Flatten(c) v = Flatten(p) h = Concat<axis=1>(a, u, i, v) y = MatMul(h, w)"""
    weights = np.float32([[0, 1], [0, 3], [0, -3], [0, 0.01], [35, 0], [35, 0], [45, 0]])
    return build(body, "int64[N,1] age, string[N,1] city, float[N,1] Income__k_, string[N,1] plan", w=weights)


@pytest.fixture(scope="module")
def network():
    return verifier.load(loan_model())


def rows_of(given, network):
    distribution = distribution_of(given, network)
    return getattr(distribution, "inner", distribution).rows.tolist()


def table(tmp_path, text):
    (path := tmp_path / "loans.csv").write_text(text, encoding="utf-8")
    return Data(path)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}01,a,30,2.5,Zürich\n10,b,41,3.5,Oslo\n",
        f"{HEADER}1,a,30.0,2.5, Zu\u0308rich \n10.0,b,41,3.5,Oslo\n",
        "CITY;Income (k);Plan;Age\nZürich;2,5;01;30\nOslo;;10;41\n",
    ],
    ids=["another order", "respelt", "a gap for the imputer"],
)
def test_columns_are_matched_by_name(network, tmp_path, text):
    assert rows_of(table(tmp_path, text), network) == ROWS


def test_a_filled_gap_is_reported(network, tmp_path):
    account = read_inputs(table(tmp_path, f"{HEADER}01,a,30,NA,Oslo\n02,b,41,2,Oslo\n"), network).account
    assert "  1 missing value filled in, as the model's imputer does" in account


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{HEADER}01,a,30,2,Oslo\n01,a,30,2,oslo\n",
            "line 3, column 'city': 'oslo' is no category .* 'Oslo', 'Zürich'",
        ),
        (f"{HEADER}01,a,30,2,\n01,a,30,2,Oslo\n", "line 2, column 'city': '' is a missing value"),
        (f"{HEADER}01,a,,2,Oslo\n01,a,30,2,Oslo\n", "line 2, column 'age': '' is a missing value"),
        (f"{HEADER}01,a,30.5,2,Oslo\n", "whole numbers for the input 'age', and 30.5 is none"),
        ("age,town,income k,plan\n30,Oslo,2,01\n", "has none for 'city'"),
        ("age,City,CITY,income k,plan\n30,Oslo,Oslo,2,01\n", "2 columns for the input 'city'"),
    ],
)
def test_a_table_that_does_not_fit(network, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        rows_of(table(tmp_path, text), network)


def test_a_scale_and_bounds_leave_categories_alone(network, tmp_path):
    path = table(tmp_path, f"{HEADER}01,a,15,1.25,Zürich\n10,b,20.5,1.75,Oslo\n").rows
    assert rows_of(Data(path, scale=2, bounds=(2.25, 50)), network) == ROWS


def test_data_frames(network):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {"plan": ["01", "10"], "city": ["Zürich", "Oslo"], "Income (k)": [2.5, None], "age": [30, 41]}
    )
    for each in (
        frame,
        frame.astype({"city": "category", "age": "Int64"}),
        frame.assign(risk=["low", "high"]),
    ):
        assert rows_of(Data(each), network) == ROWS
    with pytest.raises(InputError, match="has none for 'plan'"):
        rows_of(Data(frame.drop(columns="plan")), network)


def test_the_numbers_in_a_data_frame_are_categories_and_not_their_codes():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"plan": [1, 2], "city": [1, 1], "Income (k)": [2.5, 3.5], "age": [30, 41]})
    assert rows_of(Data(frame), verifier.load(loan_model('"1", "2"'))) == [[30, 0, 2.5, 0], [41, 0, 3.5, 1]]


def test_a_data_frame_of_numbers_is_put_in_order():
    pd = pytest.importorskip("pandas")
    network = verifier.load(build("y = Sub(a, b)", "float[N,1] a, float[N,1] b"))
    assert rows_of(Data(pd.DataFrame({"b": [1.5, 2], "z": [0, 0], "a": [3, 4]})), network) == [
        [3, 1.5],
        [4, 2],
    ]


TOML = """
input = [
    { name = "plan", law = "categorical", shares = { 10 = 1 } },
    { name = "city", law = "categorical", shares = { "Zürich" = 0.25, Oslo = 0.75 } },
    { name = "Income (k)", law = "uniform", loc = 1, scale = 5 },
    { name = "age", law = "randint", low = 20, high = 60 },
]
"""


def test_the_categorical_law(network, tmp_path):
    (path := tmp_path / "law.toml").write_text(TOML, encoding="utf-8")
    backward = Independent(SHARES[::-1], names=NAMES[::-1])
    for given in (path, SHARES, backward, read_distribution(path), Independent(SHARES, bounds=(1, 60))):
        law = distribution_of(given, network)._point_law(4)
        x = law.draw_anywhere(4000, np.random.default_rng(0)).x
        assert law.certain
        assert (x.min(axis=0)[[0, 1, 3]].tolist(), x.max(axis=0)[[0, 1, 3]].tolist()) == (
            [20, 0, 2],
            [59, 1, 2],
        )
        assert x[:, 1].mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("place", "law", "message"),
    [
        (1, {"Oslo": 0.5, "Rome": 0.5}, "input 'city': the category 'Rome' is unknown or repeated"),
        (1, {"Oslo": 0.5, "Zürich": 0.4}, "add up to 0.9; they must add up to 1"),
        (1, {"Oslo": 1.5, "Zürich": -0.5}, "none may be negative"),
        (1, stats.uniform(), "'city' is one of 'Oslo', 'Zürich', and is given other values"),
        (1, stats.randint(0, 3), "'city' is one of 'Oslo', 'Zürich', and is given other values"),
        (3, stats.randint(1, 3), "input 'plan': the model takes texts that look like numbers"),
        (0, {"young": 1}, "input 'age': the category 'young' .* must be a number"),
        (0, {20.5: 1}, "whole numbers for the input 'age'"),
    ],
)
def test_a_law_that_does_not_fit(network, place, law, message):
    with pytest.raises(InputError, match=message):
        distribution_of(Independent([*SHARES[:place], law, *SHARES[place + 1 :]], names=NAMES), network)


def test_shares_beside_a_law_for_several_inputs():
    body = 'c = ai.onnx.ml.OneHotEncoder<cats_strings=["a", "b", "c"]>(t) f = Flatten(c) y = Concat<axis=1>(x, f)'
    network = verifier.load(build(body, "float[N,2] x, string[N,1] t"))
    assert distribution_of([stats.norm([0, 1]), {"c": 1}], network)._values(2, 3).tolist() == [2]


def test_the_radius_counts_whole_numbers_that_delta_cannot_move(network):
    # The label changes once age + 3 + income / 100 passes 35, which needs two more years.
    result = verifier.verify_local(
        network, data=Data([[30, 0, 2.5, 0]]), delta=0.5, largest_radius=True, timeout=5
    )
    assert (result.verdict, result.question["fixed"]) == ("holds", [0, 1, 3])
    assert 1.9 < result.rows[0].safe_radius < 2 <= result.rows[0].unsafe_radius < 2.5


@pytest.mark.parametrize(("delta", "verdict"), [(1.9, "holds"), (2, "violated")])
def test_a_whole_number_moves_no_further_than_delta(network, delta, verdict):
    assert verifier.verify_local(network, data=Data([[30, 0, 2.5, 0]]), delta=delta).verdict == verdict


def test_questions_in_which_nothing_could_move_are_refused(network):
    asked = {"inputs": Data(ROWS), "fixed": [2], "eps": 0.1, "delta": 0.5}
    with pytest.raises(InputError, match=r"delta 0\.5 moves none by 1"):
        verifier.verify(network, property="label", **asked)
    with pytest.raises(InputError, match="a slope needs an input of fractions"):
        verifier.verify(network, k=1, **asked)


def test_models_with_other_categories_are_not_compared(network):
    with pytest.raises(InputError, match="differ in the order, types or categories of their columns"):
        verifier.profile([network, loan_model('"Oslo", "Rome"')], inputs=Data(ROWS), delta=0.1)


@pytest.mark.parametrize("last", [1, 2])
def test_a_specification_must_keep_to_the_categories(network, tmp_path, last):
    lines = [f"(declare-const {name} Real)" for name in ("X_0", "X_1", "X_2", "X_3", "Y_0", "Y_1")]
    for place, (low, high) in enumerate([(20, 30), (0, last), (0, 1), (0, 2)]):
        lines += [f"(assert (>= X_{place} {low}))", f"(assert (<= X_{place} {high}))"]
    (path := tmp_path / "p.vnnlib").write_text("\n".join([*lines, "(assert (>= Y_1 34.5))"]))
    if last == 1:
        assert verifier.verify_spec(network, path).verdict == "holds"
        return
    with pytest.raises(
        InputError, match="0 for 'Oslo', 1 for 'Zürich', and the specification lets it run from 0 to 2"
    ):
        verifier.verify_spec(network, path)


def test_deployed_arithmetic_proves_nothing_of_whole_numbers(network):
    result = verifier.verify_local(
        network, data=Data(ROWS[:1]), delta=0.1, arithmetic="deployed", timeout=0.3
    )
    assert result.verdict == "unknown"
    assert "the input 'age' (it holds whole numbers or texts)" in result.notes[0]


def test_inspect_shows_the_categories(tmp_path, capsys):
    onnx.save(loan_model(), tmp_path / "m.onnx")
    assert main(["inspect", str(tmp_path / "m.onnx")]) == 0
    shown = capsys.readouterr().out
    assert "plan: string [1, 1], one of '01', '02', '10'\n" in shown
    assert "look-up" in shown


@pytest.mark.slow
def test_generated_tests_are_rows_that_the_model_takes(tmp_path):
    model, frame, out = tmp_path / "m.onnx", tabular.loans()[:12], tmp_path / "out"
    onnx.save(tabular.pipeline("network"), model)
    frame.iloc[:, ::-1].to_csv(data := tmp_path / "loans.csv", index=False)
    main(["generate", str(model), "--data", str(data), "--max-change", "100%", "--out", str(out)])
    with (out / "inputs.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [[row[name] for name in tabular.TEXTS] for row in rows] == frame[tabular.TEXTS].to_numpy().tolist()
    assert [int(row["age"]) for row in rows] != frame.age.tolist()


@pytest.mark.slow
def test_the_witnesses_of_coverage_are_inputs_that_the_model_takes():
    network, frame = verifier.load(tabular.pipeline("network")), tabular.loans()[:3]
    found = verifier.measure_coverage(network, frame.iloc[:, ::-1], prove=True, bounds=(0.25, 70), timeout=2)
    assert len(found.witnesses)
    assert distribution_of(Data(found.witnesses), network).rows.shape == (len(found.witnesses), 6)
