"""A request's body as JSON with placeholders. They become values, so no cell can change the body's structure."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from frontends.data.nesting import check_depth, too_deep
from frontends.errors import InputError
from frontends.spelling import instead_of
from verifier.blackbox.subject import Placeholders, Sample

_TOKEN = re.compile(r'"\{\{([^{}"]*)\}\}"|"(?:[^"\\]|\\.)*"|\{\{([^{}"]*)\}\}', re.DOTALL)


class Template:
    """A placeholder may stand in quotes of its own. `fill` puts secrets into the template's own strings."""

    def __init__(self, text: str, known: Placeholders, fill: Callable[[str], str]) -> None:
        self._known, self._fill, self._mark = known, fill, secrets.token_hex(8)
        self.placeholders: list[str] = []
        try:
            body = json.loads(_TOKEN.sub(self._marked, text), parse_constant=_refuse)
        except InputError:
            raise
        except RecursionError:
            raise too_deep("the template") from None
        except ValueError as error:
            raise InputError(
                f"the template is not JSON ({getattr(error, 'msg', error)}); correct it"
            ) from None
        check_depth(body, "the template")
        self._build = self._compiled(body)
        if not set(self.placeholders) - {"count", "columns", "horizon", "conversation_id", "context"}:
            raise InputError(
                f"the template sends no samples; put in a placeholder such as {{{{{next(iter(known))}}}}}"
            )

    def __call__(self, batch: Sequence[Sample]) -> Any:
        return self._build(batch)

    def _marked(self, found: re.Match[str]) -> str:
        name = found[1] if found[1] is not None else found[2]
        if name is None:
            if re.search(r"\{\{[^{}]*\}\}", found[0]):
                raise InputError(
                    f"the template has a placeholder inside the text {found[0]}; make it a value of its own"
                )
            return found[0]
        if (name := name.strip()) not in self._known:
            raise InputError(
                f"the template has the unknown {{{{{name}}}}}; {instead_of(name, self._known, 'placeholders')}"
            )
        self.placeholders.append(name)
        return json.dumps(self._mark + name)

    def _compiled(self, node: Any) -> Callable[[Sequence[Sample]], Any]:
        if isinstance(node, dict):
            if any(key.startswith(self._mark) for key in node):
                raise InputError("the template has a placeholder as a key; make it a value")
            fields = {key: self._compiled(value) for key, value in node.items()}
            return lambda batch: {key: make(batch) for key, make in fields.items()}
        if isinstance(node, list):
            items = list(map(self._compiled, node))
            return lambda batch: [make(batch) for make in items]
        if isinstance(node, str) and node.startswith(self._mark):
            return self._known[node.removeprefix(self._mark)]
        constant = self._fill(node) if isinstance(node, str) else node
        return lambda _: constant


def _refuse(word: str) -> None:
    raise ValueError(f"it has no {word}")
