# The default, averaged with a DINOv2 whose last blocks are tuned.
extends: default
model: tuned
