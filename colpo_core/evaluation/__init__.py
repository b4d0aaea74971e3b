"""Splits by patient, metrics and their intervals."""
