"""The pages. Each module has a `router`, and does its work through the `ProjectService`."""
