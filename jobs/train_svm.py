"""An SVM on stored features, as `colpo train --recipe cbf-resnet50`. Another --recipe replaces that one.

ray job submit --working-dir . -- python jobs/train_svm.py DATASET --target T --workspace PATH
"""

from colpo_core.cli.job import job

job("train", "--recipe", "cbf-resnet50")
