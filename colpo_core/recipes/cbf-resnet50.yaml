# The first paper's method, validated by patient.
model: svm
backbones: [resnet50.tv_in1k]
descriptor: cbf
region: mask
balance: true
variations: 5
scaling: min-max
