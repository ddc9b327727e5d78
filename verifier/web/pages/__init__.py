"""The HTML pages of the web interface. Each has a `router`, and does its work through the `ProjectService`."""
