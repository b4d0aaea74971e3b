"""Explanation maps, as `colpo explain`.

ray job submit --working-dir . -- python jobs/explain.py MODEL IMAGE... --workspace PATH
"""

from colpo_core.cli.job import job

job("explain")
