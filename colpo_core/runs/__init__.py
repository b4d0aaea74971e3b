"""Recording a run: its report, its tables, its MLflow entry and its model."""
