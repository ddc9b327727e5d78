"""The table of commands, and the dispatch from the command line to one of them."""

import os
from collections.abc import Callable
from typing import Annotated

import typer

from frontends.errors import InputError
from frontends.spelling import nearest
from verifier.api.requests import REQUESTS
from verifier.cli import runs, testers
from verifier.cli.asking import command_for
from verifier.cli.batch import batch
from verifier.cli.fetching import fetch
from verifier.cli.serving import serve
from verifier.cli.status import Status
from verifier.cli.streams import show
from verifier.cli.testing import init, run_tests

COMMANDS: dict[str, Callable[..., Status]] = {
    **{name: command_for(kind) for name, kind in REQUESTS.items()},
    "batch": batch,
    "init": init,
    "test": run_tests,
    "fetch": fetch,
    "serve": serve,
}
GROUPS = {"runs": runs, "testers": testers}

_HELP = ["-h", "--help"]

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": _HELP, "max_content_width": 110},
)
for name, command in COMMANDS.items():
    app.command(name)(command)
for name, module in GROUPS.items():
    app.add_typer(group := typer.Typer(rich_markup_mode=None), name=name, help=module.HELP)
    for word, command in module.COMMANDS.items():
        group.command(word)(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"probverify {version('probverify')}")
        raise typer.Exit


@app.callback()
def _verify(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Decide whether close inputs of an ONNX network give close outputs, with a stated probability.

    \b
      verify model.onnx --eps 1e-6 --k 10 --delta 0.01 --uniform 0,1

    This asks: of the pairs of inputs within delta of each other, does at most a share eps give outputs more
    than k times as far apart? It is short for `verify robustness ...`; see `verify robustness --help` for
    distributions, units and the other options. If you do not know k yet, start with `verify profile`.

    Exit status: 0 holds, 1 violated, 2 bad input, 3 undecided, 4 failure, 130 Ctrl-C.
    """


def run(arguments: list[str]) -> int:
    """Parse and run. This goes round Typer's own main loop, which reports several failures as status 1."""
    group = typer.main.get_command(app)
    arguments = _with_command(arguments)
    try:
        with group.make_context("verify", list(arguments)) as context:
            return Status(group.invoke(context))
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        raise _refusal(error, _command_in(arguments)) from None


def _refusal(error: typer.TyperException, command: list[str]) -> InputError:
    """The parser's complaint in the form of our own. `command` has the words after `verify` that name it."""
    cause = " ".join(error.format_message().split()).replace("Value error, ", "").rstrip(".")
    return InputError(f"{cause[:1].lower()}{cause[1:]}; see `{' '.join(['verify', *command])} --help`")


def _command_in(arguments: list[str]) -> list[str]:
    first, *rest = arguments
    if first in GROUPS:
        return [first, *(word for word in rest[:1] if word in GROUPS[first].COMMANDS)]
    return [first] * (first in COMMANDS)


def _with_command(arguments: list[str]) -> list[str]:
    if not arguments:
        raise InputError("no model given; try `verify MODEL --eps E --k K --delta D`, or `verify --help`")
    first = arguments[0]
    if first in (*COMMANDS, *GROUPS, *_HELP, "--version"):
        return arguments
    if first.isalpha() and not os.path.exists(first):
        near = nearest(first, [*COMMANDS, *GROUPS])
        remedy = f"did you mean `verify {near}`?" if near else "see `verify --help`"
        raise InputError(f"{first!r} is neither a command nor a file; {remedy}")
    return ["robustness", *arguments]
