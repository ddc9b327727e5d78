"""The parts of the benchmark, in the order in which they run. A new one is a module and a row of `TIERS`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from benchmarks import race
from benchmarks.options import Options
from benchmarks.solving import Record
from benchmarks.tables import Target
from benchmarks.tiers import (
    cases,
    certificates,
    cores,
    coverage,
    generation,
    growth,
    local,
    memory,
    methods,
    overhead,
    paging,
    paths,
    profiles,
    proof,
    races,
    replay,
    rewriters,
    sharp,
    size,
    synthesis,
    texts,
    throughput,
    vnncomp,
)


class Tier(NamedTuple):
    measure: Callable[[Options], Iterator[Record]]
    line: Callable[[Record], dict[str, str]]
    """A record as a row of the tier's table."""
    targets: Callable[[Sequence[Record]], list[Target]] = lambda _: []
    summary: Callable[[Sequence[Record]], list[dict[str, str]]] | None = None
    """A shorter table, for a tier with many records."""

    def table(self, rows: Sequence[Record]) -> list[dict[str, str]]:
        return list(map(self.line, rows)) if self.summary is None else self.summary(rows)


TIERS = {
    "billion": Tier(races.billion, race.line, lambda rows: race.speed_targets(rows, 2000, 300)),
    "replay": Tier(replay.measure, replay.line, replay.targets),
    "tight": Tier(races.tight, races.tight_line, lambda rows: race.speed_targets(rows, 30, 30)),
    "wide": Tier(races.wide, race.line, lambda rows: race.speed_targets(rows, 5, 2.5)),
    "images": Tier(races.images, race.line, races.image_targets),
    "eps": Tier(races.falling_eps, race.line),
    "overhead": Tier(overhead.measure, overhead.line, overhead.targets),
    "proof": Tier(proof.measure, proof.line),
    "sharp": Tier(sharp.measure, sharp.line, sharp.targets),
    "methods": Tier(methods.measure, methods.line),
    "vnncomp": Tier(vnncomp.measure, vnncomp.line, vnncomp.targets, vnncomp.by_property),
    "share": Tier(vnncomp.share, vnncomp.share_line, vnncomp.share_targets),
    "local": Tier(local.measure, local.line, local.targets),
    "profile": Tier(profiles.measure, profiles.line, profiles.targets),
    "certificates": Tier(certificates.measure, certificates.line, certificates.targets),
    "cores": Tier(cores.measure, cores.line, cores.targets),
    "memory": Tier(memory.measure, memory.line, memory.targets),
    "size": Tier(size.measure, size.line, size.targets),
    "coverage": Tier(coverage.digits, coverage.digits_line, coverage.digits_targets),
    "layers": Tier(coverage.wide_layers, coverage.wide_line, coverage.wide_targets),
    "reachable": Tier(coverage.reachable, coverage.reachable_line),
    "generation": Tier(generation.measure, generation.line, generation.targets),
    "paths": Tier(paths.measure, paths.line, paths.targets),
    "synthesis": Tier(synthesis.measure, synthesis.line),
    "throughput": Tier(throughput.measure, throughput.line, throughput.targets),
    "rewriters": Tier(rewriters.measure, rewriters.line, rewriters.targets),
    "retraining": Tier(texts.retraining, texts.retraining_line, texts.retraining_targets),
    "sentences": Tier(texts.speed, texts.speed_line, texts.speed_targets),
    "paging": Tier(paging.measure, paging.line, paging.targets),
    "growth": Tier(growth.measure, growth.line, growth.targets),
    "cases": Tier(cases.hard, cases.line, cases.targets),
    "earlier": Tier(cases.earlier, cases.line, cases.targets),
}
BY_NETWORK = ("billion", "tight", "wide", "proof")
"""The tiers that can be run on some of the ACAS Xu networks."""
