"""`colpo explain`."""
