"""The example models and data that `verify serve --demo` sets up and runs."""
