"""Attribution maps for a classifier, and their scoring."""
