"""Cross-validation of any kind of model: calibrating each fit, and answering for its held-out patients."""
