"""Trained classifiers: the one path from image bytes to probabilities."""
