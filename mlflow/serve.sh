#!/bin/sh
# Serve a model over HTTP from the active Python environment, on loopback and with MLflow's telemetry off.
#
#   mlflow/serve.sh MODEL [--port 5001] [other options of `mlflow models serve`]
#
# MODEL is a model's folder, or a URI such as models:/NAME@champion with MLFLOW_TRACKING_URI set.
set -eu
model=${1:?Name a folder or URI of a model}
shift
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_DISABLE_AGENT_HINT=1
exec mlflow models serve --model-uri "$model" --env-manager local --host 127.0.0.1 --port 5001 "$@"
