"""A dry run: one request, its reply, and how that was read. Nothing is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from verifier.blackbox.models import faults
from verifier.blackbox.models.caller import Loop
from verifier.blackbox.tester import NotApplicableError
from verifier.report.wording.shell import command_line
from verifier.suites.kinds import KINDS
from verifier.suites.suite import Suite

_LONGEST = 2000


@dataclass(frozen=True, kw_only=True)
class Trial:
    """It holds no secret. The texts are JSON, cut short if they are long."""

    data: tuple[str, ...]
    properties: tuple[str, ...]
    heading: tuple[str, ...]
    request: tuple[str, ...] = ()
    reply: str | None = None
    predictions: tuple[Any, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None


def try_out(suite: Suite) -> Trial:
    assert suite.subject is not None
    model, examples = suite.access.model, KINDS[suite.configuration.type].examples
    tasks = [suite.task(plan.parameters, {}) for plan in suite.plans]
    found: dict[str, Any] = {
        "data": suite.subject.account,
        "properties": tuple(plan.tester.declaration.name for plan in suite.plans),
        "heading": tuple(model.heading),
    }
    if examples is None:
        cases = (
            case
            for plan, task in zip(suite.plans, tasks, strict=True)
            for case in plan.tester.generate(task, suite.subject, lambda _: [])
        )
        return Trial(
            **found, request=tuple(command_line(["verify", *model.request(case.samples)]) for case in cases)
        )
    with Loop(lambda: False) as loop:
        loop.closers.append(model.close)
        try:
            batch = examples(tasks[0], suite.subject)[
                : 1 if model.takes_one else suite.access.pacing["batch_size"]
            ]
            found["request"] = (model.brief(request := model.request(batch), _LONGEST),)
            found["reply"] = model.brief(reply := loop.run(_sent(model.send, request)), _LONGEST)
            predictions = model.understood(reply, batch)
        except (faults.RequestError, NotApplicableError) as error:
            return Trial(**found, error=str(error))
    faulty = next((each["error"] for each in predictions if "error" in each), None)
    return Trial(
        **found,
        predictions=tuple(predictions),
        warnings=tuple(suite.layout.doubts(predictions)),
        error=faulty,
    )


async def _sent(send: Callable[[Any], Any], request: Any) -> Any:
    return await send(request)
