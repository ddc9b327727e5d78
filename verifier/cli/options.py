"""Every flag, declared once, so that it means the same in every command."""

from enum import Enum, auto
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option


class File(Enum):
    """What a command does with the file that an option names. Batches and the web server's guard rely on it."""

    READ = auto()
    WRITTEN = auto()


def flag(name: str, metavar: str | None, help: str) -> Any:
    return Option(name, metavar=metavar, help=help)


def _number(name: str, metavar: str, help: str) -> Any:
    def parse(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise BadParameter(f"{text!r} is not a number such as 0.01 or 1e-6") from None

    return Option(name, metavar=metavar, help=help, parser=parse)


Many = list[str] | None

Model = Annotated[str, Argument(metavar="MODEL", help="An ONNX file."), File.READ]
Models = Annotated[
    list[str], Argument(metavar="MODEL...", help="An ONNX file, or several to compare."), File.READ
]
Specification = Annotated[
    str, Argument(metavar="FILE.vnnlib", help="A VNN-LIB 1 file, which says what is unsafe."), File.READ
]
Output = Annotated[
    Many, flag("--output", "NAME[:INDICES]", "An output to use. Repeatable; needed if there are several.")
]
Head = Annotated[Literal["as-is", "logits", "softmax"], flag("--head", None, "Drop or add a final Softmax.")]

Eps = Annotated[float | None, _number("--eps", "E", "The largest acceptable chance of a violation.")]
K = Annotated[
    float | None,
    _number("--k", "K", "A pair violates if its outputs are over K times as far apart as its inputs."),
]
Delta = Annotated[float | None, _number("--delta", "D", "Two inputs are close if they are at most D apart.")]
EachEps = Annotated[Many, flag("--eps", "E,...", "Find the smallest k for each.  [default: 1e-2,1e-4,1e-6]")]
EachDelta = Annotated[
    list[str], flag("--delta", "D,...", "Two inputs are close if they are at most D apart.")
]
Property = Annotated[
    Literal["lipschitz", "label"],
    flag("--property", None, "What a close pair must keep: outputs within K, or one label."),
]
Decision = Annotated[
    str | None,
    flag(
        "--decision",
        "argmax|argmin|threshold:T",
        "How outputs become a label.  [default: the file's own label output, else argmax]",
    ),
]
Rows = Annotated[int | None, flag("--rows", "N", "Take only the first N rows.")]
LargestRadius = Annotated[
    bool, flag("--largest-radius", None, "Also search for the largest radius at which each row holds.")
]
Norm = Annotated[Literal["inf", "2", "1"], flag("--norm", None, "The distance on inputs and outputs.")]
InputUnits = Annotated[
    str | None, flag("--input-units", "A,B,...|range|std", "Divide the inputs by these before measuring.")
]
OutputUnits = Annotated[
    str | None, flag("--output-units", "A,B,...", "Divide the outputs by these before measuring.")
]
Fixed = Annotated[
    Many, flag("--fixed", "COLUMNS", "Inputs that are equal in both copies, such as sex,3,5-7 (from 0).")
]

# These five are lists only so that a second one is refused, and does not replace the first in silence.
Uniform = Annotated[Many, flag("--uniform", "LO,HI", "Every input is uniform on this range.")]
Normal = Annotated[Many, flag("--normal", "MEAN,STD", "Every input is normal.")]
Region = Annotated[
    Many, flag("--region", "FILE.vnnlib", "Inputs are uniform on this file's input box."), File.READ
]
Dist = Annotated[Many, flag("--dist", "FILE.toml", "Inputs follow the laws in this file."), File.READ]
Data = Annotated[
    Many, flag("--data", "FILE", "Example inputs: a table, .npy, .npz[:NAME] or folder of images."), File.READ
]

DataScale = Annotated[str | None, flag("--data-scale", "F", "Multiply the data by F, such as 1/255.")]
Bounds = Annotated[
    str | None, flag("--bounds", "LO,HI", "The range that inputs near the scaled data keep to.")
]
Fit = Annotated[
    Literal["normal", "mixture"] | None, flag("--fit", None, "Use a density fitted to the data instead.")
]

Columns = Annotated[Many, flag("--columns", "COLUMNS", "The table's columns that are inputs, in order.")]
Ignore = Annotated[Many, flag("--ignore", "COLUMNS", "Columns of the table to leave out.")]
Label = Annotated[Many, flag("--label", "COLUMN", "The table's column of labels, which is left out.")]
Categorical = Annotated[
    Many, flag("--categorical", "COLUMNS", "Columns to make one-hot, values in sorted order, and fixed.")
]
Numeric = Annotated[
    Many, flag("--numeric", "COLUMNS", "Columns of 0 and 1 that may vary, and are no fixed flags.")
]
Names = Annotated[str | None, flag("--names", "A,B,...", "Names for all the table's columns.")]
Header = Annotated[
    bool | None, flag("--header/--no-header", None, "Whether the table's first row is names. Else detected.")
]
Encoding = Annotated[
    str | None, flag("--encoding", "NAME", "That of the tables and texts, such as cp1252.  [default: UTF-8]")
]

Arithmetic = Annotated[
    Literal["auto", "real"],
    flag(
        "--arithmetic", None, "auto also replays on the file as it runs; real asks about exact numbers alone."
    ),
]
Confidence = Annotated[float, _number("--confidence", "C", "The confidence of a statistical verdict.")]
Require = Annotated[Literal["proof"] | None, flag("--require", None, "Accept no statistical verdict.")]
Method = Annotated[
    Literal["auto", "paper", "sampling", "smt"],
    flag("--method", None, "The full search, or for cross-checks one method alone."),
]
Timeout = Annotated[float, _number("--timeout", "S", "Seconds after which to give the bounds so far.")]
Seed = Annotated[int, flag("--seed", "N", "The same seed gives the same result.")]
Workers = Annotated[int | None, flag("--workers", "N", "Threads to use.  [default: all cores]")]
Scheduler = Annotated[
    str | None, flag("--scheduler", "ADDRESS", "Do the work on the workers of this Dask scheduler.")
]

Json = Annotated[bool, flag("--json", None, "Print one JSON object and nothing else.")]
Regions = Annotated[
    str | None, flag("--regions", "FILE", "Write the polyhedra that may violate, as JSON."), File.WRITTEN
]
Counterexamples = Annotated[
    str | None,
    flag("--counterexamples", "FILE.npz", "Write up to 1,000 counterexamples, as arrays."),
    File.WRITTEN,
]
ResultFile = Annotated[
    str | None, flag("--result-file", "FILE", "Write the verdict as VNN-COMP wants it."), File.WRITTEN
]
Certificate = Annotated[
    str | None, flag("--certificate", "FILE", "Write evidence that `verify check` can confirm."), File.WRITTEN
]
Report = Annotated[
    str | None, flag("--report", "FILE.html", "Write a page that a person can read and print."), File.WRITTEN
]
Junit = Annotated[
    str | None, flag("--junit", "FILE.xml", "Write the result as JUnit XML, for CI systems."), File.WRITTEN
]

BatchFiles = Annotated[
    list[str],
    Argument(
        metavar="JOBS.csv", help="A table of questions, or .onnx and .vnnlib files for a grid, or both."
    ),
    File.READ,
]
Out = Annotated[
    str | None, flag("--out", "FILE.csv|FILE.jsonl", "Write the rows as they finish."), File.WRITTEN
]
Journal = Annotated[
    str | None,
    flag("--journal", "FILE", "Keep the answers here, for a rerun.  [default: JOBS.journal]"),
    File.WRITTEN,
]
JobsAtOnce = Annotated[int | None, flag("--workers", "N", "Jobs to run at once.  [default: all cores]")]
JobCommand = Annotated[
    Literal["robustness", "label", "local", "global", "spec"] | None,
    flag("--command", None, "The question to ask. Else it follows from the options."),
]
Memory = Annotated[
    str | None,
    flag("--memory", "SIZE", "End a job that holds more, such as 4GB.  [default: an equal share]"),
]
GridEps = Annotated[Many, flag("--eps", "E,...", "The largest acceptable chance of a violation.")]
GridK = Annotated[Many, flag("--k", "K,...", "How many times as far apart as its inputs outputs may be.")]
GridDelta = Annotated[Many, flag("--delta", "D,...", "Two inputs are close if they are at most D apart.")]

CertificateFile = Annotated[
    str, Argument(metavar="CERTIFICATE", help="A file that --certificate wrote."), File.READ
]
CheckedProperty = Annotated[
    Literal["lipschitz", "label", "local", "global", "spec"] | None,
    flag("--property", None, "The kind of question."),
]
CheckedNorm = Annotated[
    Literal["inf", "2", "1"] | None, flag("--norm", None, "The distance on inputs and outputs.")
]
CheckedHead = Annotated[
    Literal["as-is", "logits", "softmax"] | None, flag("--head", None, "Drop or add a final Softmax.")
]
Spec = Annotated[
    str | None,
    flag("--specification", "FILE.vnnlib", "The specification, for a certificate of `verify spec`."),
    File.READ,
]
FreshSeed = Annotated[
    int | None, flag("--seed", "N", "Repeat an earlier check.  [default: a new one each time]")
]

Unscaled = Annotated[bool, flag("--unscaled", None, "Compare values with the threshold as they are.")]
PerPosition = Annotated[bool, flag("--per-position", None, "Take each entry of a channel for a neuron.")]
Threshold = Annotated[
    str | None, flag("--threshold", "T|mean", "A neuron is on above T, or above its own mean.  [default: 0]")
]
Reference = Annotated[
    str | None, flag("--reference", "FILE", "Training data, for each neuron's mean and range."), File.READ
]
Sections = Annotated[
    int | None, flag("--sections", "K", "Of each neuron's range, for kmnc.  [default: 1000]")
]
TopK = Annotated[
    int | None, flag("--top-k", "K", "The leading neurons of a layer, for tknc and tknp.  [default: 2]")
]
Prove = Annotated[
    bool, flag("--prove", None, "Find out which missing combinations are unreachable on the range.")
]
Range = Annotated[
    Many,
    flag("--region", "FILE.vnnlib", "Take the range of each input from this file's input box."),
    File.READ,
]
ProvingTimeout = Annotated[float, _number("--timeout", "S", "Seconds after which --prove gives what it has.")]
Minimum = Annotated[
    Many, flag("--min", "[METRIC=]X", "Fail if coverage, or this metric, is below X. Repeatable.")
]
Merge = Annotated[
    Many, flag("--merge", "FILE", "Add a saved state. Repeatable, and then --data is optional."), File.READ
]
Save = Annotated[str | None, flag("--save", "FILE", "Write the state, for a later --merge."), File.WRITTEN]
Subset = Annotated[
    str | None,
    flag("--subset", "FILE.npy", "Write few rows that have the same coverage as all."),
    File.WRITTEN,
]
Witnesses = Annotated[
    str | None,
    flag("--witnesses", "FILE.npy", "Write inputs that --prove found to show missing combinations."),
    File.WRITTEN,
]

OutFolder = Annotated[
    str, flag("--out", "DIR", "The folder for the inputs, their manifest and a gallery."), File.WRITTEN
]
Constraint = Annotated[
    Literal["noise", "brightness", "contrast", "occlusion", "ranges"],
    flag("--constraint", None, "How a seed may be changed."),
]
MaxChange = Annotated[
    str | None,
    flag(
        "--max-change",
        "B",
        "For any one input, after scaling: 0.25, 8/255, A,B,... or 10% (the default for noise).",
    ),
]
Patch = Annotated[
    str | None, flag("--patch", "H,W", "The pixels of an occlusion.  [default: 30% of each side]")
]
Unchanged = Annotated[
    Many, flag("--fixed", "COLUMNS", "Inputs that stay as they are, such as sex,3,5-7 (from 0).")
]
Oracle = Annotated[
    Literal["models", "labels", "self"] | None,
    flag("--oracle", None, "What an answer is held against. Else it follows from the options."),
]
Labels = Annotated[
    str | None, flag("--labels", "FILE", "The right answer for each row, as an array or a table."), File.READ
]
Classes = Annotated[
    str | None, flag("--classes", "A,B,...", "The labels, in the order of the model's classes.")
]
Tolerance = Annotated[
    float | None,
    _number("--tolerance", "T", "For quantities: answers differ if an output does by more than T."),
]
Guidance = Annotated[
    Literal["all", "triplet", "none"],
    flag("--guidance", None, "Aim at all missing combinations, at one triplet a seed, or at none."),
]
Steps = Annotated[int, flag("--steps", "N", "Gradient steps for each seed.")]
