"""The blocks that a report page is made of. Every string here is plain text, which `frame` escapes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from verifier.report.pictures import Picture
from verifier.report.plots import Plot
from verifier.report.wording.layout import Entry, Table

Tone = Literal["good", "bad", "open", "broken", "plain"]


@dataclass(frozen=True)
class Text:
    text: str
    small: bool = False


@dataclass(frozen=True)
class Facts:
    """A list of labelled values. Preformatted lines get a fixed-width font."""

    entries: Sequence[Entry]


@dataclass(frozen=True)
class Command:
    line: str


@dataclass(frozen=True)
class Bars:
    title: str
    bars: Sequence[tuple[str, float, str]]
    """Each bar's label, its length from 0 to 1, and its value as text."""


@dataclass(frozen=True)
class Pictures:
    pictures: Sequence[Picture]
    caption: str
    size: Literal["large", "many", "pairs"] = "large"


@dataclass(frozen=True)
class Item:
    status: str
    tone: Tone
    cells: Sequence[str]
    details: Sequence[Entry] = ()
    aside: str = ""
    """A remark that is shown in small type under the row's second cell."""


@dataclass(frozen=True)
class Listing:
    """A long table that the reader can filter by status. A page may have only one such table."""

    head: Sequence[str]
    items: Sequence[Item]
    status_column: int
    details_column: int | None = None
    """The index of the column whose cells expand to show an item's details."""

    @property
    def statuses(self) -> dict[str, int]:
        return Counter(item.status for item in self.items)


@dataclass(frozen=True)
class Totals:
    totals: Sequence[tuple[str, str, Tone]]
    """Each total's number as text, what it counts, and its colour."""


@dataclass(frozen=True)
class Beside:
    """Blocks that are shown side by side where there is room."""

    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Folded:
    """Blocks that are hidden until the reader expands them."""

    title: str
    blocks: Sequence["Block"]


Block = Text | Facts | Command | Table | Bars | Plot | Pictures | Listing | Totals | Beside | Folded


@dataclass(frozen=True)
class Section:
    """A titled part of a page. It is left out if it has no blocks."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    subject: str
    headline: str
    tone: Tone
    lead: Sequence[Block]
    sections: Sequence[Section]
