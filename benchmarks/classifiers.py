"""The ten tables of the paper on black-box testing, each split in two, with models trained on the larger part."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import verifier
from benchmarks.questions import SHARED
from verifier.testing.store.database import opened
from verifier.testing.suites.exporting import whole_cases

PROTECTED: dict[str, str | None] = {
    "german_categorical": "gender",
    "adult": "sex",
    "adult_8": "sex",
    "car": "Gender",
    "execution_database": "Gender",
    **dict.fromkeys(("breast-cancer", "ecoli", "iris", "magic", "penbased")),
}
MODELS: dict[str, Callable[[], Any]] = {
    "logistic": lambda: LogisticRegression(max_iter=2000),
    "forest": lambda: RandomForestClassifier(50, random_state=0),
}


@dataclass(frozen=True)
class Split:
    """A data set's training and test inputs, with the `labels` of the training rows."""

    train: pd.DataFrame
    test: pd.DataFrame
    labels: pd.Series

    @classmethod
    def of(cls, name: str) -> "Split":
        path = SHARED / f"data/blackbox/paper/{name}.csv"
        table = pd.read_csv(path, skipinitialspace=True, keep_default_na=False).sample(frac=1, random_state=0)
        inputs, cut = table.iloc[:, :-1], round(0.7 * len(table))
        return cls(inputs[:cut], inputs[cut:], table.iloc[:cut, -1])

    @property
    def amounts(self) -> list[str]:
        return list(self.train.select_dtypes("number"))

    def encoded(self, model: Any) -> Any:
        """Return a pipeline that one-hot encodes categories and standardises numbers before it applies the model."""
        categories = [name for name in self.train if name not in self.amounts]
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        columns = make_column_transformer((encoder, categories), (StandardScaler(), self.amounts))
        return make_pipeline(columns, model)

    def at_random(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw `count` rows whose columns are independent and uniform on their training range or categories."""

        def drawn(column: pd.Series) -> Any:
            if column.dtype.kind == "i":
                return rng.integers(column.min(), column.max(), count, endpoint=True)
            if column.dtype.kind == "f":
                return rng.uniform(column.min(), column.max(), count)
            return rng.choice(column.unique(), count)

        return pd.DataFrame({name: drawn(self.train[name]) for name in self.train})


class Bench:
    """Runs properties on one model, as a user's suite would."""

    def __init__(self, split: Split, model: Any, folder: str) -> None:
        self._split, self._folder = split, Path(folder)
        module = sys.modules["benchmarked"] = ModuleType("benchmarked")
        vars(module)["predict"] = lambda records: model.predict(pd.DataFrame(records))
        split.train.to_csv(self._folder / "train.csv", index=False)

    def run(
        self, name: str, parameters: Mapping[str, Any], *, rows: pd.DataFrame | None = None, what_if: str = ""
    ) -> tuple[verifier.Run, Sequence[Any]]:
        """Run the property `name` on `rows`, or by default on synthetic rows, and return the run and its cases."""
        (self._split.test if rows is None else rows).to_csv(self._folder / "test.csv", index=False)
        given = {**parameters, "source": "synthetic" if rows is None else "test_data"}
        subject = '[subject]\ntype = "tabular"\ndata = "train.csv"\ntest_data = "test.csv"\nheader = true'
        model = '[model]\npython = "benchmarked:predict"\nbatch_size = 5000'
        settings = [f"{key} = {json.dumps(value)}" for key, value in given.items()]
        suite, store = self._folder / "suite.toml", self._folder / "store.sqlite"
        suite.write_text("\n".join([subject, model, "[what_if]", what_if, f"[properties.{name}]", *settings]))
        collection = verifier.run_suite(suite, store=store)
        (run,) = collection.runs
        if run.status == "error":
            raise RuntimeError(run.message)
        with opened(store) as database:
            return run, list(map(json.loads, whole_cases(database, collection, every=True)))
