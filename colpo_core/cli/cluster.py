"""Commands for a cluster and a team."""
