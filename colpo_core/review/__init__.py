"""A local web page for looking at cases and recording verdicts on them."""
