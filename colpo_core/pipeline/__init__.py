"""The jobs that join the stages, on Ray."""
