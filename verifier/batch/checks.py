"""The faults of a job that show without reading its files, so that they are found before any work."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from frontends.data.messages import quoted
from frontends.data.source import encoding_named
from frontends.errors import InputError
from verifier.api import arguments, asking, effort
from verifier.batch.commands import SETTINGS
from verifier.batch.defaults import DISTRIBUTIONS, WITH_DATA
from verifier.cli import values

_VALUES: dict[str, Callable[[Any], object]] = {
    "eps": asking.eps_of,
    "k": asking.k_of,
    "delta": asking.delta_of,
    "timeout": lambda timeout: effort.clock_of(timeout, None),
    "rows": arguments.row_count,
    "uniform": lambda texts: values.interval("--uniform", texts[0]),
    "normal": lambda texts: values.numbers("--normal", texts[0], "MEAN,STD", 2),
    "bounds": lambda text: values.interval("--bounds", text),
    "encoding": encoding_named,
    "data_scale": lambda text: values.ratio("--data-scale", text),
    "input_units": values.input_units,
    "output_units": values.output_units,
}


def check_job(command: str, settings: Mapping[str, Any]) -> None:
    """`settings` is what the command's parser gave."""
    given = {name: value for name, value in settings.items() if value not in (None, (), [])}
    for name, check in _VALUES.items():
        if name in given:
            check(given[name])
    common = {name: settings[name] for name in ("seed", "workers", "confidence") if name in settings}
    asking.settings_of(**common, progress=None)
    needed = {"robustness": ["eps", "delta"], "local": ["data"]}.get(command, [])
    for name in needed + ["k"] * (given.get("property") == "lipschitz"):
        if name not in given:
            raise InputError(
                f"{name} is missing; give it in a column or as --{name}, or name another command"
            )
    laws = [name for name in DISTRIBUTIONS for _ in given.get(name, ())]
    if len(laws) > 1:
        raise InputError(f"{laws[0]} and {laws[1]} each give a distribution; keep one")
    if "data" not in given and (idle := [name for name in WITH_DATA if name in given]):
        raise InputError(f"{SETTINGS[idle[0]].title} has no effect without data; add that, or leave it out")


def check_path(path: str) -> None:
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise InputError(f"this locale cannot spell the file name {quoted(path)}; set PYTHONUTF8=1") from None


def memory_of(text: str) -> int:
    """Bytes. A number alone is refused, since tools differ on its unit."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt])(i?)b?", text.casefold(), re.ASCII)
    size = found and int(float(found[1]) * (1024 if found[3] else 1000) ** ("kmgt".index(found[2]) + 1))
    if not size:
        raise InputError(f"cannot read the memory limit {quoted(text)}; give a size such as 500MB or 4GiB")
    return size
