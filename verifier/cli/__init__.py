"""The `verify` command. It imports nothing heavy until a command runs, so that help comes at once."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from frontends.errors import InputError
from frontends.stopping import StoppedError
from verifier.cli.status import Status
from verifier.cli.streams import flush, tell

_OUT_OF_MEMORY = ["verify: out of memory; try fewer --workers or less data"]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Python ends with 1 on an uncaught exception, and 1 means `violated`. So nothing may escape from here.
    """
    try:
        from verifier.cli.app import run

        status = run(list(sys.argv[1:] if arguments is None else arguments))
        flush()
        return status
    except InputError as error:
        tell(f"verify: {error}")
        return Status.BAD_INPUT
    except KeyboardInterrupt:
        tell("verify: interrupted")
        return Status.INTERRUPTED
    except StoppedError:
        tell("verify: the time ran out while the model and the data were read; raise --timeout")
        return Status.UNDECIDED
    except MemoryError:
        lines = _OUT_OF_MEMORY  # printed below, when the traceback no longer holds the memory
    except OSError as error:
        lines = [f"verify: {error}"]
    except BaseException:
        lines = traceback.format_exc().splitlines()
        lines.append("verify: internal failure; please report the lines above")
    with suppress(MemoryError):
        tell(*lines)
    return Status.FAILURE
