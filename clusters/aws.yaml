# GPU spot workers on AWS, from none to eight. Edit the marked values, then:  ray up clusters/aws.yaml
# It needs `pip install boto3` here. This file is validated, but has not been launched. See docs/cluster.md.

cluster_name: kneetune-aws
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1  # EDIT
  cache_stopped_nodes: false  # a stopped worker's disk would still hold patient images

auth:
  ssh_user: ubuntu

available_node_types:
  head:  # holds the data and the run folders
    resources: {CPU: 4}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &image ami-EDIT  # EDIT: Ubuntu with NVIDIA's driver and python3.14
      # EDIT: a group that admits SSH from your own address, and all traffic from itself.
      # Left to itself, Ray would open SSH to the world.
      SecurityGroupIds: &groups [sg-EDIT]
      # EDIT: may start and end instances, pass the workers' role, and use the one bucket.
      # Left to itself, Ray would grant all of EC2 and S3.
      IamInstanceProfile: {Name: kneetune-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}}]
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      SecurityGroupIds: *groups
      IamInstanceProfile: {Name: kneetune-worker}  # EDIT: may use the one bucket
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
head_node_type: head

# Inside AWS, the instance's own role is the bucket's credential, so these nodes may ask for it.
head_start_ray_commands:
  - AWS_EC2_METADATA_DISABLED=false bash ~/kneetune/clusters/node.sh head s3://YOUR_BUCKET/kneetune  # EDIT

worker_start_ray_commands:
  - AWS_EC2_METADATA_DISABLED=false bash ~/kneetune/clusters/node.sh worker

setup_commands:
  - bash ~/kneetune/clusters/node.sh install boto3
head_setup_commands: []
worker_setup_commands: []

auth_mode: token

file_mounts:  # the code alone, from the folder that `ray up` is run in
  ~/kneetune/clusters/node.sh: clusters/node.sh
  ~/kneetune/constraints.txt: constraints.txt
  ~/kneetune/kneetune: kneetune
  ~/kneetune/pyproject.toml: pyproject.toml
  ~/kneetune/README.md: README.md
  ~/kneetune/search: search
  ~/kneetune/spaces: spaces
  ~/kneetune/trainables: trainables
rsync_exclude: ["__pycache__"]
