extends: cbf-resnet50
backbones: [resnet50.tv_in1k, resnet101.tv_in1k, resnet152.tv_in1k]
