"""Which missing combinations no input of a range can show, and inputs that show the others."""
