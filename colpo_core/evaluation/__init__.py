"""Splits by patient, the SVM, calibration and metrics."""
