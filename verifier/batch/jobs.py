"""From rows and defaults to jobs, each of which is one command line."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from frontends.errors import InputError
from verifier.batch import checks, commands
from verifier.batch.commands import SETTINGS, Values
from verifier.batch.defaults import AXES, completed
from verifier.batch.sheet import MAX_JOBS, Row
from verifier.cli.files import check_targets


@dataclass(frozen=True)
class Job:
    number: int
    name: str
    place: str
    """The file and line, for messages."""
    command: str
    values: Values
    """What was said, with paths that start in the working folder."""
    settings: Mapping[str, Any]
    """The same as the command understands it, with its defaults."""
    memory: int | None

    @property
    def arguments(self) -> tuple[str, ...]:
        return commands.words(self.command, self.values)

    @property
    def reads(self) -> dict[str, str]:
        return self._files(written=False)

    @property
    def writes(self) -> dict[str, str]:
        return self._files(written=True)

    def _files(self, *, written: bool) -> dict[str, str]:
        files = {name: value[0] for name, value in self.values.items() if SETTINGS[name].is_file}
        return {name: path for name, path in files.items() if SETTINGS[name].is_written == written}


def make_jobs(rows: Sequence[Row], defaults: Values) -> list[Job]:
    """Each row, for every point of the grid that the defaults give it. All are checked."""
    grids = []
    for row in rows:
        with placed(row.place):
            grids.append((row, *completed(row.values, defaults)))
    _refuse_idle(defaults, rows, {name for _, _, taken in grids for name in taken})
    count = sum(prod(len(taken[name]) for name in AXES if name in taken) for _, _, taken in grids)
    if count > MAX_JOBS:
        raise InputError(f"the grid has {count:,} jobs, over the limit of {MAX_JOBS:,}; divide it")
    points = [(row, command, point) for row, command, taken in grids for point in _points(taken)]
    # A name shows what tells a job from the others.
    varying = [
        name
        for name in AXES
        if len({found for row, _, point in points if (found := (point | row.values).get(name))}) > 1
    ]
    jobs = []
    for number, (row, command, point) in enumerate(points, start=1):
        values = point | row.values
        gridded = [name for name in AXES if name in point and len(defaults[name]) > 1]
        shown = gridded if row.name else [name for name in AXES if name in (*AXES[:2], *varying)]
        name = " ".join(filter(None, [row.name, *(_part(each, values) for each in shown)]))
        with placed(row.place):
            jobs.append(_job(number, name, row.place, command, values))
    return jobs


def check_all_targets(own: Mapping[str, str], jobs: Sequence[Job], inputs: Iterable[str]) -> None:
    """No file is written twice, and none that is read. `own` has the batch's files by flag."""
    targets = [("", flag, flag, path) for flag, path in own.items()]
    for job in jobs:
        for name, path in job.writes.items():
            title = SETTINGS[name].title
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


@contextmanager
def placed(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def _refuse_idle(defaults: Values, rows: Sequence[Row], taken: Container[str]) -> None:
    """Or else a batch could pass without having asked what its command line says. A limit changes no question."""
    for name, value in defaults.items():
        own = {row.values[name] for row in rows if name in row.values}
        if name in taken or value in own or name in ("timeout", "memory"):
            continue
        if name == "encoding" and rows[0].place:  # it was used to read the jobs file
            continue
        given = f"--{SETTINGS[name].title}" if SETTINGS[name].flag else value[0]
        if own:
            raise InputError(
                f"{given} would not be used, since the rows have their own {SETTINGS[name].title}; leave it "
                "out, or empty that column"
            )
        raise InputError(f"no job has a use for {given}; leave it out")


def _points(values: Values) -> Iterator[Values]:
    axes = [name for name in AXES if name in values]
    for point in product(*(values[name] for name in axes)):
        yield values | {name: (value,) for name, value in zip(axes, point, strict=True)}


def _part(name: str, values: Values) -> str:
    if name not in values:
        return ""
    if SETTINGS[name].is_file:
        return re.sub(r"(\.onnx|\.vnnlib)?(\.gz)?$", "", os.path.basename(values[name][0]), count=1)
    return f"{name}={values[name][0]}"


def _job(number: int, name: str, place: str, command: str, values: Values) -> Job:
    if "model" not in values:
        raise InputError("no model is given; name it in a column 'model', or on the command line")
    if command == "spec" and "specification" not in values:
        raise InputError("no specification is given; name its file in a column, or on the command line")
    for_files = re.sub(r"[^\w.=+-]+", "-", name).strip("-.")
    for setting, (path, *_) in values.items():
        if SETTINGS[setting].is_written:
            values[setting] = (path.replace("{number}", str(number)).replace("{name}", for_files),)
        if SETTINGS[setting].is_file:
            checks.check_path(values[setting][0])
    settings = commands.parsed(commands.words(command, values))
    checks.check_job(command, settings)
    memory = checks.memory_of(values["memory"][0]) if "memory" in values else None
    return Job(number, name, place, command, values, settings, memory)
