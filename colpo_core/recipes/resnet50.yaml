extends: cbf-resnet50
descriptor: last
