extends: cbf-fusion
descriptor: last
