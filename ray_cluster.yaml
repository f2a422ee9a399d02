# An autoscaling Ray cluster on AWS: a CPU head, and up to eight spot GPU workers.
# From this folder: `ray up ray_cluster.yaml`. docs/cluster.md has the rest.
#
# Set the region and the instance profile. The profile must let nodes read and write the bucket
# that you give as --store, and let the head start and stop instances.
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

# Ray's image brings Python and CUDA's libraries. The default machine image has the GPU driver.
docker:
  image: rayproject/ray:2.61.0-py311-gpu
  head_image: rayproject/ray:2.61.0-py311-cpu
  container_name: oodsweep
  run_options: ["--ulimit nofile=65536:65536"]

head_node_type: head
available_node_types:
  head:
    # No CPUs for Ray: the head runs the driver alone, so no trial can starve it.
    resources: {CPU: 0}
    max_workers: 0
    node_config:
      InstanceType: m6i.xlarge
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
      IamInstanceProfile: {Name: oodsweep}
      # A trial on a reclaimed node is run again. Remove this line for on-demand instances.
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3}

file_mounts:
  ~/oodsweep-source: .
rsync_exclude: ["**/.git", "**/.venv", "**/__pycache__", "/runs"]
rsync_filter: [.gitignore]

# Installed from a copy, since pip builds in place and the mount may belong to another user.
setup_commands:
  - >-
    rm -rf /tmp/oodsweep-build && cp -r ~/oodsweep-source /tmp/oodsweep-build &&
    cd /tmp/oodsweep-build &&
    pip install --constraint constraints.txt '.[deepspeed,postgres,s3]' boto3

# The dashboard stays on the head's loopback: `ray dashboard ray_cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
