"""New inputs that raise coverage and expose faults."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from frontends.data.dataset import Examples
from frontends.data.messages import counted
from frontends.errors import InputError
from frontends.ir import Array
from frontends.network import Network
from verifier.api import arguments, effort, provenance
from verifier.api import examples as given
from verifier.api.finds import Finds, own_rule
from verifier.api.freedom import freedom_of, space_of
from verifier.api.models import as_network, for_decision
from verifier.coverage import streaming
from verifier.coverage.neurons import Neurons
from verifier.coverage.results import Source
from verifier.coverage.space import Units
from verifier.engine.clock import Clock, StoppedError
from verifier.engine.workers import workers as working
from verifier.generation import summing
from verifier.generation.aims import AIMS
from verifier.generation.campaign import Campaign, Plan
from verifier.generation.constraints import CONSTRAINTS
from verifier.generation.panel import Panel, as_it_runs
from verifier.generation.results import Display, Generation
from verifier.results import Progress, Scale


def generate_tests(
    networks: Any,
    data: Any,
    *,
    constraint: Literal["noise", "brightness", "contrast", "occlusion", "ranges"] = "noise",
    max_change: ArrayLike | None = None,
    patch: tuple[int, int] | None = None,
    bounds: tuple[Any, Any] | None = None,
    fixed: Sequence[int | str] = (),
    data_scale: float = 1,
    encoding: str | None = None,
    rows: int | None = None,
    oracle: Literal["models", "labels", "self"] | None = None,
    labels: Any = None,
    classes: Sequence[Any] | None = None,
    decision: str | None = None,
    tolerance: float | None = None,
    guidance: Literal["all", "triplet", "none"] = "all",
    steps: int = 20,
    scaled: bool = True,
    per_position: bool = False,
    threshold: float | Literal["mean"] = 0.0,
    reference: Any = None,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> Generation:
    """Change each seed, within a constraint, so that the models go wrong on it and triplet coverage rises.

    Args:
        networks: One or a list, each a Network or anything that `load` reads.
        data: The seeds, as an array or a path. The result has their type, shape and units.
        max_change: For any one input, after scaling: a number, one for each input, or a share of each input's range
            such as "10%". That is the default for noise, and the others have no limit.
        patch: The height and width of an occlusion.
        bounds: (low, high) for the scaled inputs. The default is the range of the data.
        fixed: Inputs that stay as they are.
        oracle: What a find is: the "models" disagree, one departs from the "labels", or it departs from its own
            answer on the seed. The default is the labels if there are any, and else follows from the models' number.
        labels: An array or a path, with a row for each row of the data.
        classes: The labels in the order of the model's classes.
        decision: How outputs become a label. The default is "argmax".
        tolerance: In place of a decision, answers differ if an output does by more than this.
        guidance: Aim at "all" missing combinations, at one "triplet" a seed, or at "none".
        steps: Of the gradient, for each seed.

    The other arguments are those of `measure_coverage`.

    Raises:
        InputError: If a model or an argument cannot be used.
    """
    clock = effort.clock_of(inf, cancel)
    stage, count = effort.Stages(progress, clock), effort.workers_of(workers)
    plan = Plan(
        arguments.choice("constraint", constraint, CONSTRAINTS),
        arguments.choice("guidance", guidance, AIMS),
        arguments.whole_number("steps", steps, 1, 100_000),
        effort.seed_of(seed),
    )
    definition = given.definition_of({}, scaled=scaled, per_position=per_position, threshold=threshold)
    scale, loaded = (
        given.scale_of(data_scale),
        _networks(networks, decides=decision is None and tolerance is None),
    )
    if decision is None and tolerance is None:
        decision = own_rule(loaded)
    examples = given.examples_of(data, "the data", loaded[0], encoding)
    if examples.count == given.UNKNOWN_COUNT:
        raise InputError("the seeds cannot come from an iterator; give an array or a path")
    seeds = examples.whole(arguments.row_count(rows))
    units = given.units_of(scale, examples, loaded[0].input_size)
    space = space_of(examples, seeds, units, bounds, loaded[0])
    held = arguments.fixed_mask(fixed, examples.names, seeds.shape[1])
    freedom = freedom_of(space, seeds, plan.constraint, max_change, patch, held)
    models = [Neurons(network, definition) for network in loaded]
    if reference is not None:
        reference = given.examples_of(reference, "the reference", loaded[0], encoding)
    _set_thresholds(models, reference, examples, units, count)
    readings = [model.read(units.to_model(seeds)) for model in models]
    for model, reading in zip(models, readings, strict=True):
        model.require_finite(reading, examples.source, 0)
    asked = Finds(oracle, labels, classes, decision, tolerance, encoding)
    panel = Panel(
        models, asked.oracle(loaded, examples, as_it_runs(loaded[0], units.to_model(seeds))), seeds, freedom
    )
    campaign, interrupted = Campaign(panel, plan, stage), True
    with working(count, clock) as pool, suppress(StoppedError):
        campaign.run(pool)
        interrupted = False
    inputs, reach = campaign.inputs, np.abs(units.to_model(freedom.reach))
    settings = (
        asdict(plan)
        | asked.record
        | {
            "max_change": _brief(reach),
            "patch": list(freedom.patch) if plan.constraint == "occlusion" else None,
            "low": _brief(space.box.lower),
            "high": _brief(space.box.upper),
            "definition": {
                name: getattr(definition, name) for name in ("scaled", "per_position", "threshold")
            },
        }
    )
    return Generation(
        **summing.figures_of(panel, campaign),
        settings={name: value for name, value in settings.items() if name != "seed"},
        data=(
            Source(examples.source, examples.sha256(), len(seeds), Scale.of(*scale), examples.part or None),
        ),
        models=tuple(map(provenance.of_model, loaded)),
        stopped="interrupted" if interrupted else "settled",
        notes=(*asked.notes, *summing.notes_on(panel, campaign)),
        seed=plan.seed,
        versions=dict(provenance.versions()),
        inputs=examples.form.stored(inputs),
        witnesses=examples.form.stored(campaign.witnesses),
        _display=Display(
            inputs, seeds, space.image, space.shades, examples.names, examples.table is not None
        ),
        seconds=clock.elapsed,
    )


def _networks(networks: Any, *, decides: bool) -> list[Network]:
    """With `decides`, a file that has a label output is read up to the scores that give it."""
    models = networks if isinstance(networks, list | tuple) else [networks]
    loaded = list(map(for_decision if decides else as_network, models))
    if not loaded:
        raise InputError("no model was given; give one, or several to compare")
    first = loaded[0]
    shapes = [tuple(n for n in given.shape_of(each) if n > 1) for each in loaded]
    for other, shape in zip(loaded, shapes, strict=True):
        flat = min(len(shape), len(shapes[0])) <= 1 and other.input_size == first.input_size
        if (shape != shapes[0] and not flat) or other.output_size != first.output_size:
            raise InputError(
                f"{first.name} maps {list(shapes[0])} to {counted(first.output_size, 'output')}, and {other.name} "
                f"{list(shape)} to {other.output_size:,}; compare models with inputs and outputs alike"
            )
    if len({shape for shape in shapes if len(shape) > 1}) > 1:
        raise InputError(
            "the models lay out their inputs in different ways; compare models of one input shape"
        )
    return loaded


def _set_thresholds(
    models: list[Neurons], reference: Examples | None, examples: Examples, units: Units, count: int
) -> None:
    if models[0].definition.threshold != "mean":
        if reference is not None:
            raise InputError(
                "--reference has no effect here without --threshold mean; add that, or leave it out"
            )
        return
    training = reference or examples
    with working(count, Clock(inf)) as pool:
        for model in models:
            chunks = streaming.readings(
                model, map(units.to_model, training.batches(model.batch_rows)), training.source, pool
            )
            model.thresholds = streaming.reference_of(chunks, sha256=lambda: "").mean_level


def _brief(values: Array) -> float | list[float]:
    """One number if all inputs have the same."""
    return float(values[0]) if (values == values[0]).all() else values.tolist()
