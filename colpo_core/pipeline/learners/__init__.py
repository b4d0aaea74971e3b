"""Fitting and cross-validating each kind of model."""
