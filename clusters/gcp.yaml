# GPU spot workers on Google Cloud, from none to eight. Edit the marked values, then:  ray up clusters/gcp.yaml
# It needs `pip install google-api-python-client cryptography` here.
# This file is validated, but has not been launched. See docs/cluster.md.

cluster_name: kneetune-gcp
max_workers: 8
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: YOUR_PROJECT  # EDIT
  region: us-central1  # EDIT
  availability_zone: us-central1-a  # EDIT
  use_internal_ips: true  # no node has a public address: run `ray up` inside the network, or over a VPN

auth:
  ssh_user: ubuntu

available_node_types:
  head:  # holds the data and the run folders
    resources: {CPU: 4}
    node_config:
      machineType: n2-standard-4
      networkInterfaces: &network  # EDIT: a subnetwork with Cloud NAT, to install packages and fetch weights
        - subnetwork: projects/YOUR_PROJECT/regions/us-central1/subnetworks/YOUR_SUBNETWORK
      disks: &disk
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 300
            diskType: zones/us-central1-a/diskTypes/pd-balanced  # EDIT: the zone. A g2 machine takes no standard disk
            # EDIT: Ubuntu with NVIDIA's driver and python3.14
            sourceImage: projects/YOUR_PROJECT/global/images/family/YOUR_IMAGE
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8  # one L4
      scheduling: {provisioningModel: SPOT, instanceTerminationAction: DELETE, onHostMaintenance: TERMINATE}
      networkInterfaces: *network
      disks: *disk
      serviceAccounts:  # EDIT: may use the one bucket
        - email: kneetune-worker@YOUR_PROJECT.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/devstorage.read_write]
head_node_type: head

# Inside Google Cloud, the instance's own account is the bucket's credential, so these nodes may ask for it.
head_start_ray_commands:
  - GCE_METADATA_ROOT=metadata.google.internal bash ~/kneetune/clusters/node.sh head gs://YOUR_BUCKET/kneetune  # EDIT

worker_start_ray_commands:
  - GCE_METADATA_ROOT=metadata.google.internal bash ~/kneetune/clusters/node.sh worker

setup_commands:
  - bash ~/kneetune/clusters/node.sh install google-api-python-client cryptography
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
