"""Lists and creates projects, which may exist before their first run."""

from verifier.testing.store import properties, tables
from verifier.testing.store.database import Database


def names(database: Database) -> dict[int, str]:
    """Return the projects' names by number, oldest first."""
    with database.reading() as connection:
        rows = connection.execute(tables.projects.select().order_by(tables.projects.c.id))
        return {row.id: row.name for row in rows}


def found_or_added(database: Database, name: str) -> int:
    with database.writing(alone=True) as connection:
        return properties.found_or_added(connection, tables.projects, name=name)
