"""Tabular models as scikit-learn, XGBoost and LightGBM export them, all trained on one made-up table of loans."""

import warnings
from functools import cache

import numpy as np
from onnx import helper

from tests.frontends.onnx.models import session_of

CATEGORIES = {"city": ("Oslo", "São Paulo", "Zürich"), "plan": ("01", "02", "10"), "sex": ("female", "male")}
TEXTS, NUMBERS = list(CATEGORIES), ["age", "income", "rooms"]


@cache
def _table():
    import pandas as pd

    rng, count = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, count),
            "city": rng.choice(CATEGORIES["city"], count, p=[0.5, 0.4, 0.1]),
            "income": rng.uniform(1, 6, count).round(1),
            "plan": rng.choice(CATEGORIES["plan"], count),
            "rooms": rng.choice([1, 2, 5], count),
            "sex": rng.choice(CATEGORIES["sex"], count),
        }
    )
    score = (
        frame.age / 25
        + frame.income / 2
        - (frame.city == "Oslo")
        + (frame.rooms == 2)
        + (frame.sex == "male") / 2
    )
    return frame, score.to_numpy() + rng.normal(0, 0.3, count)


def loans():
    return _table()[0].copy()


def in_codes(frame):
    """The same table with each text replaced by its place among the column's categories."""
    return frame.assign(**{name: frame[name].map(CATEGORIES[name].index) for name in TEXTS}).astype(float)


def _targets(kind):
    score = _table()[1]
    cuts = {"two": [0.5], "three": [0.33, 0.67]}.get(kind)
    return score if cuts is None else np.digitize(score, np.quantile(score, cuts))


def _pipelines():
    from sklearn import ensemble, preprocessing
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline

    hot, scaler, linear = preprocessing.OneHotEncoder, preprocessing.StandardScaler(), LogisticRegression()
    floats = dict.fromkeys(NUMBERS, "float32")
    bins = preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")
    forest = ensemble.RandomForestClassifier(5, max_depth=4, random_state=0)
    filled = make_pipeline(SimpleImputer(strategy="most_frequent", missing_values=""), hot())
    rare = hot(min_frequency=60, handle_unknown="infrequent_if_exist")
    # The encoder and its columns, the step for the other numbers, the model, and the types of the numbers.
    return {
        "one-hot": (hot(), TEXTS, scaler, linear, {"income": "float32"}),
        "network": (
            hot(),
            TEXTS,
            scaler,
            MLPClassifier((6, 4), max_iter=60, learning_rate_init=0.05, random_state=0),
            {"income": "float32"},
        ),
        "dropped first": (hot(drop="first"), TEXTS, scaler, linear, floats),
        "rare": (rare, TEXTS, scaler, linear, floats),
        "whole categories": (hot(), [*TEXTS, "rooms"], scaler, linear, {"income": "float32"}),
        "float categories": (hot(), [*TEXTS, "rooms"], scaler, linear, floats),
        "ordinal": (preprocessing.OrdinalEncoder(), TEXTS, "passthrough", forest, floats),
        "ordinal numbers": (
            preprocessing.OrdinalEncoder(),
            [*TEXTS, "rooms"],
            scaler,
            linear,
            {"income": "float32"},
        ),
        "target": (preprocessing.TargetEncoder(), TEXTS, scaler, linear, floats),
        "imputed": (
            filled,
            TEXTS,
            make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler()),
            linear,
            floats,
        ),
        "bins": (hot(), TEXTS, bins, linear, floats),
        "scaled trees": (
            hot(),
            TEXTS,
            scaler,
            ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
            {"income": "float32"},
        ),
        "blind": (hot(), ["city", "plan"], scaler, linear, floats),
    }


def _ensembles():
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn import ensemble, tree
    from xgboost import XGBClassifier, XGBRegressor

    small = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
    light = small | {"verbose": -1, "n_jobs": 1, "learning_rate": 0.5, "min_data_per_group": 5}
    return {
        "tree": (tree.DecisionTreeClassifier(max_depth=4, random_state=0), "two"),
        "tree of three": (tree.DecisionTreeClassifier(max_depth=4, random_state=0), "three"),
        "forest": (ensemble.RandomForestClassifier(**small), "two"),
        "forest of three": (ensemble.ExtraTreesClassifier(**small), "three"),
        "forest regressor": (ensemble.RandomForestRegressor(**small), "score"),
        "boosting": (ensemble.GradientBoostingClassifier(**small), "two"),
        "boosting of three": (ensemble.GradientBoostingClassifier(**small), "three"),
        "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=4), "two"),
        "adaboost": (ensemble.AdaBoostClassifier(n_estimators=3, random_state=0), "two"),
        "xgboost": (XGBClassifier(**small, n_jobs=1), "two"),
        "xgboost of three": (XGBClassifier(**small, n_jobs=1), "three"),
        "xgboost regressor": (XGBRegressor(**small, n_jobs=1), "score"),
        "lightgbm": (LGBMClassifier(**light), "two"),
        "lightgbm of three": (LGBMClassifier(**light), "three"),
        "lightgbm regressor": (LGBMRegressor(**light), "score"),
    }


@cache
def pipeline(name):
    """A model with one input for each column, whose labels are texts."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from skl2onnx import to_onnx
        from sklearn.compose import ColumnTransformer
        from sklearn.pipeline import make_pipeline

        encoder, encoded, step, model, types = _pipelines()[name]
        frame, rest = loans().astype(types), [column for column in NUMBERS if column not in encoded]
        whole = make_pipeline(ColumnTransformer([("c", encoder, encoded), ("n", step, rest)]), model)
        return to_onnx(whole.fit(frame, np.array(["no", "yes"])[_targets("two")]), frame[:1])


@cache
def ensemble(name):
    """A model with one input, which takes the whole table in codes. LightGBM splits on sets of those codes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import onnxmltools
        from onnxmltools.convert.common.data_types import FloatTensorType
        from skl2onnx import to_onnx
        from threadpoolctl import threadpool_limits

        (model, kind), rows = _ensembles()[name], in_codes(loans()).to_numpy(np.float32)
        options = {"categorical_feature": [1, 3, 4]} if name.startswith("lightgbm") else {}
        with threadpool_limits(1):
            model.fit(rows, _targets(kind), **options)
        if convert := getattr(onnxmltools, f"convert_{name.split()[0]}", None):
            return convert(model, initial_types=[("X", FloatTensorType([None, rows.shape[1]]))])
        return to_onnx(model, rows[:1])


def run(model, frame):
    """The labels, if any, and the scores that plain onnxruntime gives the rows of a data frame."""
    feeds = {}
    for value in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feeds[value.name] = (frame if value.name == "X" else frame[[value.name]]).to_numpy(dtype)
    *labels, scores = session_of(model).run(None, feeds)
    scores = [list(row.values()) for row in scores] if isinstance(scores, list) else scores
    return np.ravel(labels), np.array(scores, float)
