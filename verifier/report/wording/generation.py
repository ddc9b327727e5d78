"""Describes the result of `verify generate` in plain words."""

from frontends.data.messages import counted, listed
from verifier.generation.results import Answer, GeneratedRow, Generation, Yield
from verifier.report.wording import figures
from verifier.report.wording.coverage import definition_in_words, percent, range_in_words
from verifier.report.wording.layout import Entry, Table, entries, told_apart

_FINDS = {
    "models": "the models disagree",
    "labels": "a model's answer is not the given label",
    "self": "the answer is not the model's own on the seed",
}
_AIMS = {"all": "all missing combinations", "triplet": "one triplet a seed", "none": "no coverage"}


def describe_generation(result: Generation, folder: str) -> list[str]:
    written = [("written", f"{folder}: start with gallery.html; the inputs are in inputs.npy")]
    facts = [*setting_facts(result), *written, *(("note", note) for note in result.notes)]
    return [*comparison(result).lines(), "", headline(result), *entries(facts)]


def headline(result: Generation) -> str:
    return "interrupted: " * (result.stopped == "interrupted") + (
        f"{counted(result.finds, 'find')} from {counted(result.seeds, 'seed')} "
        f"({percent(result.adversarial_ratio)}), triplet coverage {percent(result.coverage)} ({result.seconds:.1f} s)"
    )


def sets_of(result: Generation) -> dict[str, Yield]:
    return {
        "generated": result,
        "random changes": result.baselines["random"],
        "seeds": result.baselines["seeds"],
    }


def model_names(result: Generation) -> list[str]:
    return told_apart([model["name"] for model in result.models])


def comparison(result: Generation) -> Table:
    names = model_names(result) if len(result.models) > 1 else []
    head = ["inputs", "finds", "adversarial", "invalid", "mean coverage" if names else "coverage", *names]
    rows = []
    for name, each in sets_of(result).items():
        coverages = map(percent, [each.coverage, *each.coverages[: len(names)]])
        rows.append(
            [name, f"{each.finds:,}", percent(each.adversarial_ratio), f"{each.invalid:,}", *coverages]
        )
    return Table(head, rows, right=range(1, len(head)))


def setting_facts(result: Generation) -> list[Entry]:
    settings = result.settings
    by = f", by more than {figures.exact(settings['tolerance'])}" if settings["tolerance"] else ""
    most = settings["max_change"]
    limit = (
        listed(list(map(figures.near, most))) + " in turn" if isinstance(most, list) else figures.near(most)
    )
    patch = " of {} by {} pixels".format(*settings["patch"]) if settings["patch"] else ""
    image = ", on an image that is not blank" if result._display.image else ""
    facts: list[Entry] = [
        ("a find", f"{_FINDS[settings['oracle']]}{by}{image}"),
        ("change", f"{settings['constraint']}{patch}, with inputs moved by at most {limit}"),
        ("range", range_in_words(*_ends(settings["low"], settings["high"])).removeprefix("with ")),
        ("search", f"{settings['steps']:,} steps a seed, aimed at {_AIMS[settings['guidance']]}"),
        ("neurons", definition_in_words(settings["definition"])),
    ]
    if ruled_out := sum(result.ruled_out):
        facts.append(("ruled out", f"{ruled_out:,} combinations are proved unreachable, and were no aim"))
    if solved := sum(row.solved for row in result.rows):
        inputs = counted(solved, "input")
        facts.append(("solved", f"{inputs} came from the search for witnesses, where steps did not lead"))
    if more := result.witnessed:
        facts.append(("witnesses", f"{more:,} more, from anywhere in the range, show further combinations"))
    return facts


def answers_in_words(result: Generation, answers: tuple[Answer, ...]) -> str:
    classes = result.settings["classes"]

    def worded(answer: Answer) -> str:
        if isinstance(answer, int):
            return str(classes[answer] if classes else answer)
        return listed(["NaN" if value is None else figures.near(value, 4) for value in answer], 4)

    return (", " if isinstance(answers[0], int) else "; ").join(map(worded, answers))


def change_in_words(result: Generation, row: GeneratedRow) -> str:
    """Return "old -> new" for a generated input: its expected answer (else its seed's), then the models' answers."""
    before = row.seed_answers if row.expected is None else (row.expected,)
    before = before[:1] if len(set(before)) == 1 else before
    return f"{answers_in_words(result, before)} \N{RIGHTWARDS ARROW} {answers_in_words(result, row.answers)}"


def _ends(lower: float | list[float], upper: float | list[float]) -> list[list[float]]:
    count = max(len(end) if isinstance(end, list) else 1 for end in (lower, upper))
    return [end if isinstance(end, list) else [end] * count for end in (lower, upper)]
