# Your own GPU machines, over SSH. Edit the four marked values, then, in this folder:  ray up cluster.yaml
# Each machine needs Linux, rsync, python3.14 with venv, and your key. See docs/cluster.md.

cluster_name: kneetune

provider:
  type: local
  head_ip: 192.0.2.10  # EDIT: the machine that can read the data. It runs trials too
  worker_ips: [192.0.2.11, 192.0.2.12]  # EDIT: the others, or []

auth:
  ssh_user: YOUR_USER  # EDIT
  # The head logs in to the workers with this key, so it is copied there: best make one for the purpose.
  ssh_private_key: ~/.ssh/id_ed25519

head_start_ray_commands:
  - bash ~/kneetune/clusters/node.sh head /shared/kneetune  # EDIT: a folder that every machine has mounted

worker_start_ray_commands:
  - bash ~/kneetune/clusters/node.sh worker

setup_commands:
  - bash ~/kneetune/clusters/node.sh install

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
