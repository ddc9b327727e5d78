"""Every flag, declared once, so that it means the same in every command."""

from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


def _flag(name: str, metavar: str | None, help: str) -> Any:
    return Option(name, metavar=metavar, help=help)


def _number(name: str, metavar: str, help: str) -> Any:
    def parse(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise BadParameter(f"{text!r} is not a number such as 0.01 or 1e-6") from None

    return Option(name, metavar=metavar, help=help, parser=parse)


Many = list[str] | None

Model = Annotated[str, Argument(metavar="MODEL", help="An ONNX file.")]
Models = Annotated[list[str], Argument(metavar="MODEL...", help="An ONNX file, or several to compare.")]
Specification = Annotated[
    str, Argument(metavar="FILE.vnnlib", help="A VNN-LIB 1 file, which says what is unsafe.")
]
Output = Annotated[
    Many, _flag("--output", "NAME[:INDICES]", "An output to use. Repeatable; needed if there are several.")
]
Head = Annotated[Literal["as-is", "logits", "softmax"], _flag("--head", None, "Drop or add a final Softmax.")]

Eps = Annotated[float | None, _number("--eps", "E", "The largest acceptable chance of a violation.")]
K = Annotated[
    float | None,
    _number("--k", "K", "A pair violates if its outputs are over K times as far apart as its inputs."),
]
Delta = Annotated[float | None, _number("--delta", "D", "Two inputs are close if they are at most D apart.")]
EachEps = Annotated[Many, _flag("--eps", "E,...", "Find the smallest k for each.  [default: 1e-2,1e-4,1e-6]")]
EachDelta = Annotated[
    list[str], _flag("--delta", "D,...", "Two inputs are close if they are at most D apart.")
]
Property = Annotated[
    Literal["lipschitz", "label"],
    _flag("--property", None, "What a close pair must keep: outputs within K, or one label."),
]
Decision = Annotated[
    str | None,
    _flag("--decision", "argmax|argmin|threshold:T", "How outputs become a label.  [default: argmax]"),
]
Rows = Annotated[int | None, _flag("--rows", "N", "Take only the first N rows.")]
LargestRadius = Annotated[
    bool, _flag("--largest-radius", None, "Also search for the largest radius at which each row holds.")
]
Norm = Annotated[Literal["inf", "2", "1"], _flag("--norm", None, "The distance on inputs and outputs.")]
InputUnits = Annotated[
    str | None, _flag("--input-units", "A,B,...|range|std", "Divide the inputs by these before measuring.")
]
OutputUnits = Annotated[
    str | None, _flag("--output-units", "A,B,...", "Divide the outputs by these before measuring.")
]
Fixed = Annotated[
    Many, _flag("--fixed", "COLUMNS", "Inputs that are equal in both copies, such as sex,3,5-7 (from 0).")
]

# These five are lists only so that a second one is refused, and does not replace the first in silence.
Uniform = Annotated[Many, _flag("--uniform", "LO,HI", "Every input is uniform on this range.")]
Normal = Annotated[Many, _flag("--normal", "MEAN,STD", "Every input is normal.")]
Region = Annotated[Many, _flag("--region", "FILE.vnnlib", "Inputs are uniform on this file's input box.")]
Dist = Annotated[Many, _flag("--dist", "FILE.toml", "Inputs follow the laws in this file.")]
Data = Annotated[
    Many,
    _flag("--data", "FILE", "Inputs lie around the rows of a table, .npy, .npz[:NAME] or folder of images."),
]

DataScale = Annotated[str | None, _flag("--data-scale", "F", "Multiply the data by F, such as 1/255.")]
Bounds = Annotated[
    str | None, _flag("--bounds", "LO,HI", "Cut the balls around the scaled data to this range.")
]
Fit = Annotated[
    Literal["normal", "mixture"] | None, _flag("--fit", None, "Use a density fitted to the data instead.")
]

Columns = Annotated[Many, _flag("--columns", "COLUMNS", "The table's columns that are inputs, in order.")]
Ignore = Annotated[Many, _flag("--ignore", "COLUMNS", "Columns of the table to leave out.")]
Label = Annotated[Many, _flag("--label", "COLUMN", "The table's column of labels, which is left out.")]
Categorical = Annotated[
    Many, _flag("--categorical", "COLUMNS", "Columns to make one-hot, values in sorted order, and fixed.")
]
Names = Annotated[str | None, _flag("--names", "A,B,...", "Names for all the table's columns.")]
Header = Annotated[
    bool | None, _flag("--header/--no-header", None, "Whether the table's first row is names. Else detected.")
]

Confidence = Annotated[float, _number("--confidence", "C", "The confidence of a statistical verdict.")]
Require = Annotated[Literal["proof"] | None, _flag("--require", None, "Accept no statistical verdict.")]
Method = Annotated[
    Literal["auto", "paper", "sampling", "smt"],
    _flag("--method", None, "The full search, or for cross-checks one method alone."),
]
Timeout = Annotated[float, _number("--timeout", "S", "Seconds after which to give the bounds so far.")]
Seed = Annotated[int, _flag("--seed", "N", "The same seed gives the same result.")]
Workers = Annotated[int | None, _flag("--workers", "N", "Threads to use.  [default: all cores]")]
Scheduler = Annotated[
    str | None, _flag("--scheduler", "ADDRESS", "Do the work on the workers of this Dask scheduler.")
]

Json = Annotated[bool, _flag("--json", None, "Print one JSON object and nothing else.")]
Regions = Annotated[str | None, _flag("--regions", "FILE", "Write the polyhedra that may violate, as JSON.")]
Counterexamples = Annotated[
    str | None, _flag("--counterexamples", "FILE.npz", "Write up to 1,000 counterexamples, as arrays.")
]
ResultFile = Annotated[str | None, _flag("--result-file", "FILE", "Write the verdict as VNN-COMP wants it.")]
Certificate = Annotated[
    str | None, _flag("--certificate", "FILE", "Write evidence that `verify check` can confirm.")
]
Report = Annotated[
    str | None, _flag("--report", "FILE.html", "Write a page that a person can read and print.")
]
Junit = Annotated[str | None, _flag("--junit", "FILE.xml", "Write the result as JUnit XML, for CI systems.")]

BatchFiles = Annotated[
    list[str],
    Argument(
        metavar="JOBS.csv", help="A table of questions, or .onnx and .vnnlib files for a grid, or both."
    ),
]
Out = Annotated[str | None, _flag("--out", "FILE.csv|FILE.jsonl", "Write the rows as they finish.")]
Journal = Annotated[
    str | None, _flag("--journal", "FILE", "Keep the answers here, for a rerun.  [default: JOBS.journal]")
]
JobsAtOnce = Annotated[int | None, _flag("--workers", "N", "Jobs to run at once.  [default: all cores]")]
JobCommand = Annotated[
    Literal["robustness", "label", "local", "global", "spec"] | None,
    _flag("--command", None, "The question to ask. Else it follows from the options."),
]
Memory = Annotated[
    str | None,
    _flag("--memory", "SIZE", "End a job that holds more, such as 4GB.  [default: an equal share]"),
]
GridEps = Annotated[Many, _flag("--eps", "E,...", "The largest acceptable chance of a violation.")]
GridK = Annotated[Many, _flag("--k", "K,...", "How many times as far apart as its inputs outputs may be.")]
GridDelta = Annotated[Many, _flag("--delta", "D,...", "Two inputs are close if they are at most D apart.")]

CertificateFile = Annotated[str, Argument(metavar="CERTIFICATE", help="A file that --certificate wrote.")]
CheckedProperty = Annotated[
    Literal["lipschitz", "label", "local", "global", "spec"] | None,
    _flag("--property", None, "The kind of question."),
]
CheckedNorm = Annotated[
    Literal["inf", "2", "1"] | None, _flag("--norm", None, "The distance on inputs and outputs.")
]
CheckedHead = Annotated[
    Literal["as-is", "logits", "softmax"] | None, _flag("--head", None, "Drop or add a final Softmax.")
]
Spec = Annotated[
    str | None, _flag("--spec", "FILE.vnnlib", "The specification, for a certificate of `verify spec`.")
]
FreshSeed = Annotated[
    int | None, _flag("--seed", "N", "Repeat an earlier check.  [default: a new one each time]")
]
