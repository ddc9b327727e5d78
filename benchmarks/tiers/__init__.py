"""The parts of the benchmark, in the order in which they run. A new one is a module and a row of `TIERS`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks import race
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers import cases, cores, memory, methods, overhead, proof, races, sharp, size


class Tier(NamedTuple):
    measure: Callable[[Options], Iterator[Record]]
    line: Callable[[Record], dict[str, str]]
    """A record as a row of the tier's table."""
    targets: Callable[[Sequence[Record]], list[Target]] = lambda _: []


TIERS = {
    "billion": Tier(races.billion, race.line, lambda rows: race.speed_targets(rows, 2000, 300)),
    "tight": Tier(races.tight, races.tight_line, lambda rows: race.speed_targets(rows, 30, 30)),
    "wide": Tier(races.wide, race.line, lambda rows: race.speed_targets(rows, 5, 2.5)),
    "images": Tier(races.images, race.line, races.image_targets),
    "eps": Tier(races.falling_eps, race.line),
    "overhead": Tier(overhead.measure, overhead.line, overhead.targets),
    "proof": Tier(proof.measure, proof.line),
    "sharp": Tier(sharp.measure, sharp.line, sharp.targets),
    "methods": Tier(methods.measure, methods.line),
    "cores": Tier(cores.measure, cores.line, cores.targets),
    "memory": Tier(memory.measure, memory.line, memory.targets),
    "size": Tier(size.measure, size.line, size.targets),
    "cases": Tier(cases.hard, cases.line, cases.targets),
    "earlier": Tier(cases.earlier, cases.line, cases.targets),
}
BY_NETWORK = ("billion", "tight", "wide", "proof")
"""The tiers that can be run on some of the ACAS Xu networks."""
