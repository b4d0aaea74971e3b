extends: se-cnn
network: torchvision/googlenet
