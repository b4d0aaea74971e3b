# YAML files in this folder are uploaded with a job: --recipe jobs/example-recipe.yaml
extends: cbf-resnet50
folds: 10
repeats: 3
