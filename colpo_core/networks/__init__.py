"""Frozen backbones with block pooling, and the networks that are trained end to end."""
