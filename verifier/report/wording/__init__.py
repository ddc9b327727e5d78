"""Results in plain words, which the command and the reports share."""
