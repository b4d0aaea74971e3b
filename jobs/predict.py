"""A model's answers for a whole dataset, as `colpo predict-dataset`.

ray job submit --working-dir . -- python jobs/predict.py MODEL DATASET --workspace PATH
"""

from colpo_core.cli.job import job

job("predict-dataset")
