model: svm
backbones: [resnet50.tv_in1k]
descriptor: cbf
