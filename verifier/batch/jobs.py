"""Expands the rows of a jobs file and the batch's defaults into jobs, each of which is one request."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from frontends.data.messages import quoted
from frontends.errors import InputError, inside
from verifier.api.files import check_targets
from verifier.api.requests.command import Command
from verifier.api.requests.options import MissingOptionError, Texts
from verifier.batch.columns import AXES, COLUMNS, COMMANDS, OF_EVERY_JOB
from verifier.batch.defaults import completed
from verifier.batch.sheet import MAX_JOBS, Row

_ALWAYS_NAMED = ("model", "other", "specification", "protected", "increasing", "decreasing")
"""The options that a job's generated name includes even if all jobs have the same value."""


@dataclass(frozen=True)
class Job:
    number: int
    name: str
    place: str
    """The file and line that define the job, for error messages."""
    command: Command
    """The job's request as text. Its relative paths start in the working folder."""
    memory: int | None

    @property
    def reads(self) -> dict[str, str]:
        return {name: paths[0] for name, paths in self.command.reads.items()}

    @property
    def settings(self) -> dict[str, Any]:
        """The parsed value or default of every option, so that equivalent jobs have equal settings."""
        texts = self.command.texts
        return {
            name: option.parsed(texts[name]) if name in texts else option.default
            for name, option in self.command.kind.options().items()
        }


def make_jobs(rows: Sequence[Row], defaults: Texts) -> list[Job]:
    """Return a validated job for each row and each combination of the default values that apply to it."""
    grids = []
    for row in rows:
        with placed(row.place):
            grids.append((row, *completed(row.values, defaults)))
    _refuse_idle(defaults, rows, {name for _, _, taken in grids for name in taken})
    count = sum(prod(len(taken[name]) for name in AXES if name in taken) for _, _, taken in grids)
    if count > MAX_JOBS:
        raise InputError(f"the grid has {count:,} jobs, over the limit of {MAX_JOBS:,}; divide it")
    points = [(row, command, point) for row, command, taken in grids for point in _points(taken)]
    # A job's generated name includes the options whose values differ between jobs.
    settings = [point | row.values for row, _, point in points]
    varying = [name for name in AXES if len({each[name] for each in settings if name in each}) > 1]
    jobs = []
    for number, (row, command, point) in enumerate(points, start=1):
        values = point | row.values
        gridded = [name for name in AXES if name in point and len(defaults[name]) > 1]
        shown = gridded if row.name else list(dict.fromkeys([*_ALWAYS_NAMED, *varying]))
        name = " ".join(filter(None, [row.name, *(_part(each, values) for each in shown)]))
        with placed(row.place):
            jobs.append(_job(number, name, row.place, command, values))
    return jobs


def check_all_targets(own: Mapping[str, str], jobs: Sequence[Job], inputs: Iterable[str]) -> None:
    """Raise if two outputs have the same path, or one would overwrite an input. `own` are the batch's own outputs."""
    targets = [("", flag, flag, path) for flag, path in own.items()]
    for job in jobs:
        for name, path in job.command.writes.items():
            title = COLUMNS[name].title
            targets.append((job.place, f"--{title}", f"the {title} of job {job.number}", path))
    read = {os.path.realpath(path) for path in inputs}
    writers: dict[str, str] = {}
    for place, flag, writer, path in targets:
        with placed(place):
            real = os.path.realpath(path)
            if real in read:
                raise InputError(
                    f"{writer} would overwrite {path}, which the batch reads; choose another name"
                )
            if (other := writers.setdefault(real, writer)) != writer:
                raise InputError(
                    f"{other} and {writer} both name {path}; choose another name, or put {{number}} in a job's"
                )
            check_targets({flag: path}, ())


def placed(place: str) -> AbstractContextManager[None]:
    return inside(place) if place else nullcontext()


def _refuse_idle(defaults: Texts, rows: Sequence[Row], taken: Container[str]) -> None:
    """Raise if no job uses one of the default options, since the batch would then not check what the user meant.

    Limits on time and memory are exempt, because they do not change what is checked.
    """
    for name, value in defaults.items():
        own = {row.values[name] for row in rows if name in row.values}
        if name in taken or value in own or name in ("timeout", "memory"):
            continue
        if name == "encoding" and rows[0].place:  # it was used to read the jobs file
            continue
        given = f"--{COLUMNS[name].title}" if not COLUMNS[name].is_argument else value[0]
        if own:
            raise InputError(
                f"{given} would not be used, since the rows have their own {COLUMNS[name].title}; leave it "
                "out, or empty that column"
            )
        raise InputError(f"no job has a use for {given}; leave it out")


def _points(values: Texts) -> Iterator[Texts]:
    axes = [name for name in AXES if name in values]
    for point in product(*(values[name] for name in axes)):
        yield values | {name: (value,) for name, value in zip(axes, point, strict=True)}


def _part(name: str, values: Texts) -> str:
    if name not in values:
        return ""
    if COLUMNS[name].file:
        return re.sub(r"(\.onnx|\.vnnlib)?(\.gz)?$", "", os.path.basename(values[name][0]), count=1)
    return f"{name}={','.join(values[name])}"


def _job(number: int, name: str, place: str, command: str, values: Texts) -> Job:
    if "model" not in values:
        raise InputError("no model is given; name it in a column 'model', or on the command line")
    if command == "spec" and "specification" not in values:
        raise InputError("no specification is given; name its file in a column, or on the command line")
    for_files = re.sub(r"[^\w.=+-]+", "-", name).strip("-.")
    for setting, (path, *_) in values.items():
        if COLUMNS[setting].is_written:
            values[setting] = (path.replace("{number}", str(number)).replace("{name}", for_files),)
        if COLUMNS[setting].file:
            _check_path(values[setting][0])
    options = {name: texts for name, texts in values.items() if name not in OF_EVERY_JOB}
    asked = Command(COMMANDS[command], options)
    try:
        _ = asked.request  # so that a fault is found before any job runs
    except MissingOptionError as error:
        raise InputError(
            f"{error.name} is missing; give it in a column or as --{error.name}, or name another command"
        ) from None
    return Job(number, name, place, asked, _memory_of(values["memory"][0]) if "memory" in values else None)


def _check_path(path: str) -> None:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise InputError(f"this locale cannot spell the file name {quoted(path)}; set PYTHONUTF8=1") from None


def _memory_of(text: str) -> int:
    """Parse a size such as 4GB into bytes. A bare number is refused, since tools differ on its unit."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt])(i?)b?", text.casefold(), re.ASCII)
    size = found and int(float(found[1]) * (1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1))
    if not size:
        raise InputError(f"cannot read the memory limit {quoted(text)}; give a size such as 500MB or 4GiB")
    return size
