"""The SE-CNN, as `colpo train --recipe se-cnn`. Another --recipe replaces that one.

ray job submit --working-dir . -- python jobs/train_cnn.py DATASET --target T --workspace PATH
"""

from colpo_core.cli.job import job

job("train", "--recipe", "se-cnn")
