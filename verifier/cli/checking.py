"""`verify check`."""

from typing import TYPE_CHECKING

import verifier
from verifier.cli import options, values
from verifier.cli.groups import DataFile, Laws
from verifier.cli.live import cancel_on_interrupt, live_bounds
from verifier.cli.running import reading
from verifier.cli.status import Status
from verifier.cli.streams import show
from verifier.engine.clock import Clock, charging
from verifier.report.wording.checks import describe_check
from verifier.results import NOTHING_KNOWN, Progress, Work

if TYPE_CHECKING:
    from verifier.results import Check


def check(
    certificate: options.CertificateFile,
    model: options.Model,
    *,
    property: options.CheckedProperty = None,
    eps: options.Eps = None,
    k: options.K = None,
    delta: options.Delta = None,
    decision: options.Decision = None,
    spec: options.Spec = None,
    rows: options.Rows = None,
    laws: Laws,
    data: DataFile,
    norm: options.CheckedNorm = None,
    input_units: options.InputUnits = None,
    output_units: options.OutputUnits = None,
    fixed: options.Fixed = None,
    output: options.Output = None,
    head: options.CheckedHead = None,
    arithmetic: options.Arithmetic = "auto",
    confidence: options.Confidence = 0.99,
    require: options.Require = None,
    timeout: options.Timeout = 300,
    seed: options.FreshSeed = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> Status:
    """Check a certificate, without trusting the search that made it.

    Every bound is derived again, and a statistical claim is tested on fresh samples. The file is replayed too. The
    flags of a question say which one you expect, and each that is given must match the certificate. As a gate, give
    them all.

    Exit status: 0 only for a confirmed `holds`, 1 for a confirmed `violated`, 2 for a certificate that is refused or
    refuted, 3 if the check is inconclusive.
    """
    from verifier.api import checking
    from verifier.cli.inputs import read_inputs

    clock = Clock(timeout)
    read = checking.opened(certificate)
    given = {"property": property, "eps": eps, "delta": delta, "specification": spec, "decision": decision}
    with reading(clock):
        network = checking.network_for(
            read, model, given | {"inputs": laws.words() or data.data}, output, head
        )
        inputs = read_inputs(network, laws, data)
    with (
        cancel_on_interrupt() as cancel,
        live_bounds(0, cancel, inputs.account) as progress,
        charging(clock.elapsed),
    ):
        progress(Progress(NOTHING_KNOWN, Work(), stage="checking"))
        found = verifier.check(
            read,
            network,
            property=property,
            eps=eps,
            k=k,
            delta=delta,
            inputs=inputs.distribution,
            decision=decision,
            norm=norm,
            input_units=values.input_units(input_units),
            output_units=values.output_units(output_units),
            fixed=inputs.fixed(fixed, network) if fixed or inputs.one_hot else None,
            rows=rows,
            specification=spec,
            arithmetic=arithmetic,
            confidence=confidence,
            require=require,
            timeout=timeout,
            seed=seed,
            workers=workers,
            cancel=cancel,
        )
    show(*([found.to_json()] if json else describe_check(found)))
    return Status.INTERRUPTED if cancel.is_set() else _status(found)


def _status(found: "Check") -> Status:
    if found.outcome == "confirmed":
        return Status.OK if found.verdict == "holds" else Status.VIOLATED
    return Status.BAD_INPUT if found.outcome == "refuted" else Status.UNDECIDED
