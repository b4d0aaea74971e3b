extends: se-cnn
network: densenet121.tv_in1k
