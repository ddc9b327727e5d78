"""What the subjects of classifiers share: a column of labels, which the model may spell in another way."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from frontends.data.messages import listed
from frontends.errors import InputError
from verifier.blackbox.labels import key
from verifier.blackbox.parameters import Parameter, is_value, shown
from verifier.blackbox.subject import Layout, Prediction

RELABEL = Parameter(
    "relabel", "table", "The model's spelling of each label that the data spells in another way.", {}
)


@dataclass(frozen=True, kw_only=True)
class LabelledLayout(Layout):
    label: str | None = None
    classes: Sequence[Any] = ()

    def spelt(self, answer: Any) -> Any:
        """As the data has it."""
        return next((label for label in self.classes if key(label) == key(answer)), answer)

    def doubts(self, predictions: Sequence[Prediction]) -> list[str]:
        known = set(map(key, self.classes))
        strange = [
            each["label"] for each in predictions if "label" in each and key(each["label"]) not in known
        ]
        if not (known and strange):
            return []
        return [
            f"the data has no label {shown(strange[0])}, only {listed(list(map(shown, self.classes)))}; correct "
            "label_path, or map the data's labels to the model's with relabel in [subject]"
        ]

    def sole_stranger(self, labels: Set[str]) -> str | None:
        """One answer to everything never flips, and if the data lacks it, it is more likely a message than a label."""
        doubts = self.doubts([{"label": label} for label in labels]) if len(labels) == 1 else []
        return next((f"every sample got the same answer, and {each}" for each in doubts), None)


def respelt(labels: Sequence[Any], relabel: Mapping[str, Any]) -> list[Any]:
    if not all(map(is_value, relabel.values())):
        raise InputError('relabel must map labels to labels, as in relabel = { ">50K." = ">50K" }')
    spellings = {key(old): new for old, new in relabel.items()}
    return [spellings.get(key(label), label) for label in labels]
