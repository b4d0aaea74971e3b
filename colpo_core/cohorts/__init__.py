"""Who takes part, with what label, and in which fold."""
