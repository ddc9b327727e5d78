"""Stores the declarations of properties, and the testers that are registered as services."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from verifier.testing.blackbox.tester import Declaration
from verifier.testing.store import tables
from verifier.testing.store.database import Database


@dataclass(frozen=True)
class Registration:
    name: str
    subject: str
    url: str
    headers: Mapping[str, str]
    declaration: Mapping[str, Any]


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=asdict).encode()).hexdigest()


def found_or_added(connection: sa.Connection, table: sa.Table, **values: Any) -> int:
    return connection.scalar(sa.select(table.c.id).filter_by(**values)) or added(connection, table, **values)


def added(connection: sa.Connection, table: sa.Table, **values: Any) -> int:
    return int(connection.execute(table.insert().returning(table.c.id), values).scalar_one())


def property_id(connection: sa.Connection, declaration: Declaration) -> int:
    known = sa.select(tables.properties.c.id).filter_by(digest=digest(declaration))
    if (number := connection.scalar(known)) is not None:
        return int(number)
    fields = asdict(declaration)
    parts = {table: fields.pop(table.name) for table in (tables.parameters, tables.metrics)}
    number = added(connection, tables.properties, digest=digest(declaration), **fields)
    for table, declared in parts.items():
        for position, each in enumerate(declared):
            row = {"property_id": number, "position": position, "name": each["name"], "declaration": each}
            connection.execute(table.insert(), row)
    return number


def registrations(database: Database) -> list[Registration]:
    with database.reading() as connection:
        rows = connection.execute(sa.select(tables.services).order_by(tables.services.c.id))
        return [Registration(row.name, row.subject, row.url, row.headers, row.declaration) for row in rows]


def register(database: Database, registration: Registration) -> None:
    """Store a tester service, replacing any that has the same name and type of subject."""
    with database.writing(alone=True) as connection:
        same = {"name": registration.name, "subject": registration.subject}
        connection.execute(tables.services.delete().filter_by(**same))
        connection.execute(tables.services.insert(), asdict(registration))


def unregister(database: Database, name: str) -> None:
    with database.writing() as connection:
        connection.execute(tables.services.delete().filter_by(name=name))
