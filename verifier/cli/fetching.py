"""`verify fetch`."""

from typing import Annotated

from typer import Argument

from verifier.cli.live import live_line
from verifier.cli.options import flag
from verifier.cli.status import Status
from verifier.cli.streams import show

Names = Annotated[
    list[str] | None,
    Argument(
        metavar="[NAME]...", help="parser, wordnet, or a model as OWNER/NAME.  [default: all the usual ones]"
    ),
]
Folder = Annotated[
    str | None,
    flag("--to", "FOLDER", "Where to put them.  [default: $VERIFY_RESOURCES, or the user's cache]"),
]


def fetch(names: Names = None, *, to: Folder = None) -> Status:
    """Fetch the parser, dictionary and models that rewrite texts.

    `verify test` does so on first use, unless a suite names a folder of them, as for a machine with no network.
    """
    from verifier.language.models import downloads, resources

    resources.require_extra()
    where = resources.Resources.of(to)
    for name in names or resources.USUAL:
        with live_line(downloads.progress):
            place = where.fetch(name)
        show(f"{name}: {place}")
    return Status.OK
