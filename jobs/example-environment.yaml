# What a team's jobs share, so that no command has to repeat it:
#
#   ray job submit --runtime-env jobs/example-environment.yaml -- \
#     python jobs/run.py s3://my-bucket/photos --target cin --recipe jobs/example-recipe.yaml
#
# Keep credentials out of this file: give them to the nodes.
working_dir: .
env_vars:
  COLPO_WORKSPACE: s3://my-bucket/workspace
  MLFLOW_TRACKING_URI: http://10.0.0.5:5000
