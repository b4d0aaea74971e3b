extends: cbf-resnet152
descriptor: last
