extends: se-cnn
network: vgg16.tv_in1k
