"""A feature store and batch job system for colposcopy images."""
