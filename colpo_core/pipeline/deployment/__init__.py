"""Checking a cluster, and submitting jobs to it."""
