extends: cbf-resnet101
descriptor: last
