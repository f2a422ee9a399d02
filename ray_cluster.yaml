# An autoscaling Ray cluster on AWS: a CPU head, and up to eight spot GPU workers.
# docs/cluster.md has the steps. Before `ray up ray_cluster.yaml`:
#
# - Push the image of deploy/Dockerfile to ECR, and replace REGISTRY and the region below.
# - Make a role and an instance profile named `oodsweep` with deploy/iam-policy.json. Without its
#   iam:PassRole, or its right to create the spot service role, the head starts but no worker does.
cluster_name: oodsweep
max_workers: 8
upscaling_speed: 4.0
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/oodsweep:0.3.0
  container_name: oodsweep
  run_options: ["--ulimit nofile=65536:65536"]
  worker_run_options: ["--gpus all"]

initialization_commands:
  - >-
    aws ecr get-login-password --region us-west-2 |
    docker login --username AWS --password-stdin REGISTRY

head_node_type: head
available_node_types:
  head:
    # No CPUs for Ray: the head runs the driver alone, so no trial can starve it.
    resources: {CPU: 0}
    max_workers: 0
    node_config:
      InstanceType: m6i.xlarge
      # It has Docker, and driver 580 or newer, which our torch needs. Ray's default is too old.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: oodsweep}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3}
  gpu_worker:
    # oodsweep reads these to know what the cluster can grow to. Keep them true to the instance.
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 8
    node_config:
      InstanceType: g5.2xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: oodsweep}
      # A trial on a reclaimed node is run again. Remove this line for on-demand instances.
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3}

# The image has everything. Left out, these would be Ray's defaults, which install packages.
setup_commands: []
head_setup_commands: []

# The dashboard stays on the head's loopback: `ray dashboard ray_cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
