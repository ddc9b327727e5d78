"""Run by Alembic, inside the transaction of `upgrading.upgrade`."""

from alembic import context

from verifier.testing.store.upgrading import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"], version_table=VERSION_TABLE, transactional_ddl=True
)
context.run_migrations()
