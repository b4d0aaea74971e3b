"""Feature extraction, as `colpo extract`.

ray job submit --working-dir . -- python jobs/extract.py DATASET --workspace PATH
"""

from colpo_core.cli.job import job

job("extract")
