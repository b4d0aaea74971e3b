"""The verbs for a cluster, a tracking server and the registry."""
