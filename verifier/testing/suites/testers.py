"""Finds a property's tester: built in, from an installed package, or registered in the store as a service."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points

from frontends.errors import InputError, inside
from frontends.spelling import instead_of
from verifier.testing.blackbox.gates import gated
from verifier.testing.blackbox.models.secrets import withheld
from verifier.testing.blackbox.outside.contract import tester_of
from verifier.testing.blackbox.outside.service import Service
from verifier.testing.blackbox.tester import Declaration, OutsideError, Tester
from verifier.testing.store import properties
from verifier.testing.store.database import NoStoreError, opened
from verifier.testing.store.properties import Registration
from verifier.testing.suites.kinds import KINDS

GROUP = "probverify.testers"

Address = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Offer:
    """An available tester. If a package's tester cannot be loaded, it has a `fault` in place of a declaration."""

    name: str
    origin: str
    declaration: Declaration | None
    fault: str = ""


class Testers:
    """Looks testers up by name. For a built-in one, no package is loaded and the store is not opened."""

    def __init__(self, store: Address, is_cancelled: Callable[[], bool] = lambda: False) -> None:
        self._store, self._is_cancelled = store, is_cancelled

    def find(self, name: str, subject: str) -> Tester:
        return gated(self._found(name, subject))

    def _found(self, name: str, subject: str) -> Tester:
        if name in KINDS[subject].properties:
            return KINDS[subject].tester(name)
        named = [*map(_of_package, entry_points(group=GROUP, name=name))]
        named += [self._of_service(each) for each in self._registrations if each.name == name]
        fitting = [tester for tester in named if tester.declaration.subject == subject]
        if len(fitting) > 1:
            raise InputError(
                "two testers have this name; remove one of those that `verify testers list` shows"
            )
        if fitting:
            return fitting[0]
        built_in = [word for word, kind in KINDS.items() if name in kind.properties]
        if types := [each.declaration.subject for each in named] + built_in:
            raise InputError(f"it is for {types[0]} subjects, and this one is {subject}; leave it out")
        known = [
            *KINDS[subject].properties,
            *entry_points(group=GROUP).names,
            *(each.name for each in self._registrations if each.subject == subject),
        ]
        raise InputError(f"there is no such property; {instead_of(name, known, 'properties')}")

    def offers(self) -> Iterator[Offer]:
        for kind in KINDS.values():
            for name in kind.properties:
                yield Offer(name, "built in", gated(kind.tester(name)).declaration)
        for point in entry_points(group=GROUP):
            origin = f"package {point.dist.name if point.dist else point.module}"
            try:
                yield Offer(point.name, origin, gated(_of_package(point)).declaration)
            except InputError as error:
                yield Offer(point.name, origin, None, str(error))
        for each in self._registrations:
            yield Offer(each.name, f"service {each.url}", gated(self._of_service(each)).declaration)

    def register(self, url: str, headers: Mapping[str, str]) -> Declaration:
        given = {"url": url, "headers": headers}
        if withheld(given) != given:
            raise InputError(
                "a credential would be written to the store; keep it in the environment, and write "
                "${NAME} in single quotes"
            )
        service = Service(url, headers, self._is_cancelled)
        service.declaration = service.ask("declaration", {})
        try:
            declaration = tester_of(service).declaration
        except InputError as error:
            raise OutsideError(f"the tester cannot be used: {error}") from None
        name, subject = declaration.name, declaration.subject
        if subject not in (open_to_all := [word for word, kind in KINDS.items() if kind.examples]):
            raise InputError(
                f"a tester cannot be added for {subject!r}; {instead_of(subject, open_to_all, 'types')}"
            )
        if name in KINDS[subject].properties:
            raise InputError(f"{name} is built in; give the tester another name")
        with opened(self._store, create=True) as database:
            properties.register(database, Registration(name, subject, url, headers, service.declaration))
        return declaration

    def unregister(self, name: str) -> None:
        if name not in (known := [each.name for each in self._registrations]):
            raise InputError(f"no service is registered as {name!r}; {instead_of(name, known, 'services')}")
        with opened(self._store) as database:
            properties.unregister(database, name)

    @cached_property
    def _registrations(self) -> list[Registration]:
        try:
            with opened(self._store) as database:
                return properties.registrations(database)
        except NoStoreError:
            return []

    def _of_service(self, registration: Registration) -> Tester:
        service = Service(registration.url, registration.headers, self._is_cancelled)
        service.declaration = registration.declaration
        return tester_of(service)


def _of_package(point: EntryPoint) -> Tester:
    """Load the tester of an entry point, which names a module, an object, or a class that takes no arguments."""
    with inside(point.value):
        try:
            loaded = point.load()
            outsider = loaded() if isinstance(loaded, type) else loaded
        except (Exception, SystemExit) as error:
            raise InputError(
                f"it cannot be loaded ({type(error).__name__}: {error}); repair or uninstall its package"
            ) from None
        tester = tester_of(outsider)
        if tester.declaration.name != point.name:
            raise InputError(
                f"it declares the name {tester.declaration.name!r}, unlike its entry point; make them the same"
            )
        return tester
