# The second paper's method, validated by patient.
model: cnn
network: se-cnn
denoise: true
balance: true
