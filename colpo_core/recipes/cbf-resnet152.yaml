extends: cbf-resnet50
backbones: [resnet152.tv_in1k]
