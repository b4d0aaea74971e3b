# A Ray cluster on AWS: a CPU head, and GPU workers that start when a job needs them. docs/cluster.md
# says what to fill in. Ray's validator accepts this file; it has not been launched.
#
#   ray get-auth-token --generate
#   ray up cluster.yaml
#   ray dashboard cluster.yaml      # a tunnel to port 8265; leave it running
#   colpo submit -- run s3://BUCKET/photos --target cin --workspace s3://BUCKET/workspace
cluster_name: colpo
max_workers: 8 # COLPO_MAX_GPUS below is this number times the GPUs of a worker
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # a stopped node would keep its disk

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It runs each job's driver, which holds the cohort's features, and fits linear models.
    resources: {}
    node_config:
      InstanceType: r7i.2xlarge
      # An Ubuntu image with an NVIDIA driver for CUDA 13, such as the Deep Learning Base GPU AMI.
      ImageId: &image ami-FILL-IN
      # Your own group, open to itself and to SSH from your network. The launcher's opens SSH to the world.
      SecurityGroupIds: &groups [sg-FILL-IN]
      # It needs EC2, iam:PassRole for the workers' role, and your bucket.
      IamInstanceProfile: {Name: colpo-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
      MetadataOptions: &metadata {HttpTokens: required}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g6.4xlarge # one L4, and 16 cores to decode for it
      ImageId: *image
      SecurityGroupIds: *groups
      IamInstanceProfile: {Name: colpo-worker} # it needs your bucket alone
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token
  ~/colpo/pyproject.toml: ./pyproject.toml
  ~/colpo/constraints.txt: ./constraints.txt

# colpo's dependencies at their tested versions. Its own code comes with each job.
setup_commands:
  # A fresh instance runs apt itself. `update` cannot wait for its lock, so it is tried again.
  - cloud-init status --wait || true
  - for _ in $(seq 60); do sudo apt-get update -q && break; sleep 10; done
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -qy pipx && pipx install uv==0.9.0
  - ~/.local/bin/uv venv --allow-existing --python 3.11 ~/colpo/venv
  - ~/.local/bin/uv pip install --python ~/colpo/venv -r ~/colpo/pyproject.toml -c ~/colpo/constraints.txt
  - grep -q colpo/venv ~/.bashrc || echo 'source ~/colpo/venv/bin/activate' >> ~/.bashrc
  - chmod 600 ~/.ray/auth_token
head_setup_commands: []
worker_setup_commands: []

# With statistics off, Ray would still report that they are off. The report's address is a closed port.
# At Ray's niceness of 15, any other busy process would starve the workers.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_worker_niceness=0
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 COLPO_MAX_GPUS=8
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_worker_niceness=0
    RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 COLPO_MAX_GPUS=8
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
