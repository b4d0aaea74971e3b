extends: cbf-resnet50
backbones: [resnet101.tv_in1k]
