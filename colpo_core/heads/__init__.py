"""What is fitted to features: ridge, SVM and patch probes, calibration, thresholds and the rule for declining."""
