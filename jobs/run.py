"""The whole job: ray job submit --working-dir . -- python jobs/run.py SOURCE --target T --workspace PATH"""

import sys

from colpo_core.cli.main import main

main(["run", *sys.argv[1:]])
