"""Results as pages for people and as JUnit XML for CI systems."""
