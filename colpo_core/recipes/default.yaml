# The best that frozen features gave on new patients. docs/methods.md says what else was tried.
model: ridge
backbones: [resnet50.a1_in1k, vit_small_patch14_dinov2.lvd142m]
region: auto
descriptor: weighted
scaling: z-score
inner_folds: 5
