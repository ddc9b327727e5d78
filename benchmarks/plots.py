"""The plots of docs/performance.md."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import race
from benchmarks.baselines import stopping
from benchmarks.solving import Record

_OURS, _THEIRS, _FLOAT64 = "#0b5cad", "#d1600a", "#6b6b6b"

Panel = tuple[str, Sequence[Record]]


def draw_all(rows: Mapping[str, Sequence[Record]], folder: Path) -> dict[str, str]:
    """Draw each plot that has results, and return the Markdown that shows it, by the name of its section."""
    plots: dict[str, tuple[Callable[[Axes, Sequence[Record]], None], list[Panel]]] = {
        "bounds-against-time": (
            _bounds,
            [_typical(t, rows[t]) for t in ("billion", "tight", "wide") if t in rows],
        ),
        "time-against-eps": (_times, _by_name(rows.get("eps", ()))),
        "cost-against-size": (_costs, _by_name(rows.get("size", ()))),
        "finds-against-change": (
            _finds,
            _by_name([r for r in rows.get("generation", ()) if r["name"] != "noise"]),
        ),
    }
    (folder / "performance").mkdir(parents=True, exist_ok=True)
    sections = {}
    for name, (draw, panels) in plots.items():
        if not panels:
            continue
        figure = Figure(figsize=(10, 3.9), layout="constrained")
        grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (title, members) in zip(grid, panels, strict=True):
            axes.set(xscale="log", yscale="log", title=title)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
            draw(axes, members)
            axes.label_outer()
        entries = {
            label: mark
            for axes in grid
            for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=len(entries), frameon=False
        )
        figure.savefig(folder / "performance" / f"{name}.png", dpi=110, metadata={"Software": None})
        sections[name] = f"![{name.replace('-', ' ').capitalize()}](performance/{name}.png)"
    return sections


def _typical(tier: str, rows: Sequence[Record]) -> Panel:
    """The case with the median speed-up."""
    row = sorted(rows, key=race.speed_up)[(len(rows) - 1) // 2]
    return f"{tier} {row['name']}", [row]


def _by_name(rows: Sequence[Record]) -> list[Panel]:
    names = dict.fromkeys(row["name"] for row in rows)
    return [(name, [row for row in rows if row["name"] == name]) for name in names]


def _bounds(axes: Axes, rows: Sequence[Record]) -> None:
    (row,) = rows
    ours, theirs, floor = row["ours"], row["monte_carlo"], 1e-10
    trace = ours["trace"]
    start = min(0.05, trace[0][0] / 2)
    seconds, lower, upper = np.array([[start, 0, 1], *trace]).T
    times = np.geomspace(start, theirs["seconds"], 60)
    expected = np.array([stopping.bounds(n, theirs["p"] * n) for n in theirs["rate"] * times])
    axes.plot(times, np.where(expected > 0, expected, np.nan), "--", color=_THEIRS)
    axes.plot(seconds, np.maximum(upper, floor), drawstyle="steps-post", color=_OURS, label="probverify")
    axes.plot(seconds, np.maximum(lower, floor / 2), drawstyle="steps-post", color=_OURS)
    axes.plot([], "--", color=_THEIRS, label="Monte Carlo, from its rate")
    if ours["projected"]:
        axes.plot(
            [seconds[-1], ours["projected"]], [upper[-1], row["eps"]], ":", color=_OURS, label="extrapolated"
        )
    if upper[-1] == 0:
        axes.annotate("p = 0, proved", (seconds[-1], floor), (6, 5), textcoords="offset points", color=_OURS)
    axes.axhline(row["eps"], color="black", linewidth=0.8, label="eps")
    axes.set(xlabel="seconds", ylabel="bounds on p", xlim=(start, None), ylim=(floor, 2))


def _times(axes: Axes, rows: Sequence[Record]) -> None:
    ours = [
        (row["eps"], race.our_seconds(row) or np.nan, row["ours"]["verdict"] == "unknown") for row in rows
    ]
    theirs = [(row["eps"], row["monte_carlo"]["seconds"], row["monte_carlo"]["extrapolated"]) for row in rows]
    for points, colour, label in ((ours, _OURS, "probverify"), (theirs, _THEIRS, "Monte Carlo")):
        eps, seconds, guessed = np.array(points).T
        axes.plot(eps, seconds, "o-", color=colour, label=label)
        axes.plot(eps[guessed > 0], seconds[guessed > 0], "o", color=colour, markerfacecolor="white")
    axes.plot([], "o", color="black", markerfacecolor="white", label="extrapolated")
    axes.set(xlabel="eps", ylabel="seconds to a verdict")
    axes.invert_xaxis()


def _costs(axes: Axes, rows: Sequence[Record]) -> None:
    sizes = np.array([row["operations"] for row in rows])
    for key, colour, label in (
        ("cost", _OURS, "probverify"),
        ("float64", _FLOAT64, "Monte Carlo, float64"),
        ("float32", _THEIRS, "Monte Carlo, float32"),
    ):
        axes.plot(sizes, [1e6 * row[key] for row in rows], "o-", color=colour, label=label)
    axes.plot(sizes, 1e6 * rows[-1]["cost"] * sizes / sizes[-1], ":", color="black", label="in proportion")
    axes.set(xlabel="multiply-adds of the network", ylabel="microseconds a pair")


def _finds(axes: Axes, rows: Sequence[Record]) -> None:
    row = next(row for row in rows if row["guidance"] == "all")
    for made, style, colour, label in (
        (row, "-", _OURS, "generated"),
        (row["random"], "--", _THEIRS, "random changes"),
        (row["unchanged"], ":", _FLOAT64, "seeds"),
    ):
        sizes, ratios = 100 * np.array([[0, 0], *made["curve"], [1, made["adversarial_ratio"]]]).T
        axes.plot(sizes, ratios, style, drawstyle="steps-post", color=colour, label=label)
    axes.set(xscale="linear", yscale="linear", xlim=(0, 101), ylim=(0, 101))
    axes.set(xlabel="largest change of a pixel, % of its range", ylabel="adversarial ratio, %")
