"""Flags that go together. A command takes a group as one parameter, and the user sees each of its flags."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any

from typer import Context, TyperException

from frontends.errors import InputError
from verifier.cli import options, suite_options
from verifier.cli.status import Status
from verifier.report.wording.figures import exact


@dataclass(frozen=True)
class Group:
    def words(self) -> list[str]:
        """The flags that would give this group again."""
        words = []
        for field in fields(self):
            flag, value = f"--{field.name.replace('_', '-')}", getattr(self, field.name)
            if isinstance(value, bool):
                words.append(flag if value else f"--no-{flag[2:]}")
            elif value != field.default:
                words += [
                    word
                    for each in (value if isinstance(value, list) else [value])
                    for word in (flag, str(each))
                ]
        return words


@dataclass(frozen=True)
class Laws(Group):
    uniform: options.Uniform = None
    normal: options.Normal = None
    region: options.Region = None
    dist: options.Dist = None
    fit: options.Fit = None


@dataclass(frozen=True)
class DataFile(Group):
    data: options.Data = None
    data_scale: options.DataScale = None
    bounds: options.Bounds = None
    columns: options.Columns = None
    ignore: options.Ignore = None
    label: options.Label = None
    categorical: options.Categorical = None
    numeric: options.Numeric = None
    names: options.Names = None
    header: options.Header = None
    encoding: options.Encoding = None


@dataclass(frozen=True)
class Distance(Group):
    norm: options.Norm = "inf"
    input_units: options.InputUnits = None


@dataclass(frozen=True)
class Neurons(Group):
    unscaled: options.Unscaled = False
    per_position: options.PerPosition = False
    threshold: options.Threshold = None
    reference: options.Reference = None


@dataclass(frozen=True)
class Outputs(Group):
    output: options.Output = None
    head: options.Head = "as-is"


@dataclass(frozen=True)
class Effort(Group):
    timeout: options.Timeout = 60
    seed: options.Seed = 0
    workers: options.Workers = None


@dataclass(frozen=True)
class Reports(Group):
    report: options.Report = None
    junit: options.Junit = None


@dataclass(frozen=True)
class ModelSource(Group):
    url: suite_options.Url = None
    onnx: suite_options.Onnx = None
    python: suite_options.Python = None

    def given(self) -> dict[str, str]:
        given = {name: value for name, value in vars(self).items() if value is not None}
        if len(given) > 1:
            raise InputError(f"--{' and --'.join(given)} each name a model; keep one")
        return given


def command_words(context: Context) -> list[str]:
    """The command that is running, with the flags that were given, and its seed even if that was not."""
    words = context.command_path.split()
    for parameter in context.command.params:
        name, flag = str(parameter.name), parameter.opts[0]
        source, value = context.get_parameter_source(name), context.params.get(name)
        if name != "seed" and (source is None or source.name != "COMMANDLINE"):
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            text = exact(each) if isinstance(each, float) else str(each)
            if not flag.startswith("-"):
                words.append(f"./{text}" if text.startswith("-") else text)
            elif isinstance(each, bool):
                words.append(flag if each else parameter.secondary_opts[0])
            else:
                words += [flag, text]
    return words


def question_words(
    laws: Laws,
    data: DataFile,
    distance: Distance,
    output_units: str | None,
    fixed: list[str] | None,
    outputs: Outputs,
    arithmetic: str,
) -> list[str]:
    """The flags that `robustness` and `profile` share, for a command that the user can run next."""
    units = [] if output_units is None else ["--output-units", output_units]
    held = [word for columns in fixed or () for word in ("--fixed", columns)]
    numbers = [] if arithmetic == "auto" else ["--arithmetic", arithmetic]
    return [*data.words(), *laws.words(), *distance.words(), *units, *held, *outputs.words(), *numbers]


def flattened(command: Callable[..., Status]) -> Callable[..., Status]:
    """The command with the fields of each group in place of the group, as Typer needs it."""
    groups: dict[str, type[Group]] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Group):
            groups[parameter.name] = kind
            flat += inspect.signature(kind).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**given: Any) -> Status:
        built = {
            name: kind(*(given.pop(field.name) for field in fields(kind))) for name, kind in groups.items()
        }
        return command(**built, **given)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def refusal(error: TyperException, command: list[str]) -> InputError:
    """The parser's complaint in the form of our own. `command` has the words after `verify` that name it."""
    cause = " ".join(error.format_message().split()).replace("Value error, ", "").rstrip(".")
    return InputError(f"{cause[:1].lower()}{cause[1:]}; see `{' '.join(['verify', *command])} --help`")
