"""The options that say where the model and its inputs come from, and how to read those files."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from frontends.errors import InputError
from verifier.api.requests import checks, parsing
from verifier.api.requests.options import File, Option, Options, Section

Head = Literal["as-is", "logits", "softmax"]
Words = tuple[str, ...]
Range = tuple[Any, Any]

_OUTPUT = Option(
    "NAME[:INDICES]",
    "An output to use. Repeatable; needed if there are several.",
    Section.MODEL,
    repeats=True,
)
_INPUT_SHAPE = Option(
    "[NAME=]SIZES",
    "Sizes that the model leaves open, such as 3,32,32.",
    Section.MODEL,
    repeats=True,
    otherwise="the data's",
)
_MODELS = Option(
    "MODEL...", "An ONNX file, or several to compare.", Section.ARGUMENTS, file=File.READ, repeats=True
)

DISTRIBUTIONS = ("uniform", "normal", "region", "dist", "data")
"""The options that each give a whole input distribution, so that at most one may be used."""


def _input(metavar: str, help: str, **more: Any) -> Option:
    return Option(metavar, help, Section.INPUTS, **more)


def _file(metavar: str, help: str) -> Option:
    return _input(metavar, help, file=File.READ, once=True)


def _columns(help: str, metavar: str = "COLUMNS") -> Option:
    return _input(metavar, help, repeats=True, check=checks.columns)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOutputs(Options):
    output: Annotated[Words, _OUTPUT] = ()
    head: Annotated[
        Head | None, Option("", "Drop or add a final Softmax.", Section.MODEL, otherwise="as-is")
    ] = None
    input_shape: Annotated[Words, _INPUT_SHAPE] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFile(ModelOutputs):
    model: Annotated[str, Option("MODEL", "An ONNX file.", Section.ARGUMENTS, file=File.READ)]


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelFiles(ModelOutputs):
    models: Annotated[Words, _MODELS]

    def each(self) -> list[ModelFile]:
        return [ModelFile(model=path, **self.values_for(ModelOutputs)) for path in self.models]


@dataclass(frozen=True, eq=False, kw_only=True)
class DataFile(Options):
    """The options that name a data set and say how to turn it into model inputs. `data` is a path or rows in memory."""

    data: Annotated[Any, _file("FILE", "Example inputs: a table, .npy, .npz[:NAME] or folder of images.")] = (
        None
    )
    data_scale: Annotated[
        tuple[float, float] | None, _input("F", "Multiply the data by F, such as 1/255.", parse=parsing.ratio)
    ] = None
    bounds: Annotated[
        Range | None,
        _input("LO,HI", "The range that inputs near the scaled data keep to.", parse=parsing.interval),
    ] = None
    columns: Annotated[Words, _columns("The table's columns that are inputs, in order.")] = ()
    ignore: Annotated[Words, _columns("Columns of the table to leave out.")] = ()
    label: Annotated[Words, _columns("The table's column of labels, which is left out.", "COLUMN")] = ()
    categorical: Annotated[
        Words, _columns("Columns to make one-hot, values in sorted order, and fixed.")
    ] = ()
    numeric: Annotated[Words, _columns("Columns of 0 and 1 that may vary, and are no fixed flags.")] = ()
    names: Annotated[Words, _input("A,B,...", "Names for all the table's columns.", check=checks.names)] = ()
    header: Annotated[
        bool | None, _input("", "Whether the table's first row is names. Else detected.", has_negative=True)
    ] = None
    encoding: Annotated[
        str | None,
        _input(
            "NAME", "That of the tables and texts, such as cp1252.", check=checks.encoding, otherwise="UTF-8"
        ),
    ] = None

    def refuse_without_data(self, *allowed: str) -> None:
        """Refuse any option that is set, except the `allowed` ones. Callers use this when no data was given."""
        for name, value in vars(self).items():
            if name not in allowed and value is not None and value != ():
                flag = "--no-header" if value is False else f"--{name.replace('_', '-')}"
                raise InputError(f"{flag} has no effect without --data; add that, or leave it out")


@dataclass(frozen=True, eq=False, kw_only=True)
class RowOptions(DataFile):
    """The options that name a data set, and say how its rows are perturbed."""

    noise: Annotated[
        Literal["uniform", "normal", "brightness", "contrast", "shift"] | None,
        _input(
            "", "How rows change. D is a radius, a deviation, or the largest change.", otherwise="uniform"
        ),
    ] = None


@dataclass(frozen=True, eq=False, kw_only=True)
class _Laws(Options):
    uniform: Annotated[
        Range | None,
        _input("LO,HI", "Every input is uniform on this range.", parse=parsing.interval, once=True),
    ] = None
    normal: Annotated[
        Range | None, _input("MEAN,STD", "Every input is normal.", parse=parsing.mean_and_std, once=True)
    ] = None
    region: Annotated[str | None, _file("FILE.vnnlib", "Inputs are uniform on this file's input box.")] = None
    dist: Annotated[str | None, _file("FILE.toml", "Inputs follow the laws in this file.")] = None
    fit: Annotated[
        Literal["normal", "mixture"] | None, _input("", "Use a density fitted to the data instead.")
    ] = None


@dataclass(frozen=True, eq=False, kw_only=True)
class DistributionOptions(RowOptions, _Laws):
    """The options that give the input distribution. Only one distribution may be given."""

    def check_together(self) -> None:
        chosen = [name for name in DISTRIBUTIONS if getattr(self, name) is not None]
        if len(chosen) > 1:
            raise InputError(
                f"--{chosen[0]} and --{chosen[1]} each give a distribution; keep one (--dist can give each input "
                "its own law)"
            )
        if self.data is None:
            self.refuse_without_data(*DISTRIBUTIONS)
        if self.fit and self.bounds is not None:
            raise InputError(
                "--bounds cuts the balls around rows, and --fit replaces those; keep one of them"
            )
        if self.fit and self.noise:
            raise InputError("--noise changes the rows, and --fit replaces those; keep one of them")
        if self.fit and self.categorical:
            raise InputError(
                "--fit needs continuous inputs, and --categorical gives one-hot ones; keep one of them"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class ExampleOptions(DataFile):
    """The data options of coverage and generation, which need a range of inputs rather than a distribution."""

    region: Annotated[
        str | None, _file("FILE.vnnlib", "Take the range of each input from this file's input box.")
    ] = None

    def check_together(self) -> None:
        if self.numeric:
            raise InputError("--numeric has no effect here, where no column is fixed as a flag; leave it out")
        if self.region is not None and self.bounds is not None:
            raise InputError("--bounds and --region each give the range of the inputs; keep one")
