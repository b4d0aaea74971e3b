extends: se-cnn
network: resnet18.a1_in1k
