"""The verbs that apply a registered model."""
