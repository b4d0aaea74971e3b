"""MLflow runs and the servable model."""
