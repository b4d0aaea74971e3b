"""The sections of a study report, in the order of a paper."""
