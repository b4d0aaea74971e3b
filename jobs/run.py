"""The whole pipeline, as `colpo run`.

ray job submit --working-dir . -- python jobs/run.py SOURCE --target T --workspace PATH
"""

from colpo_core.cli.job import job

job("run")
