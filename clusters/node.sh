#!/usr/bin/env bash
# `ray up` runs this on each node:  node.sh install [PACKAGE ...] | head STORAGE | worker
set -euo pipefail
cd "$(dirname "$0")/.."

# Even with statistics off, Ray sends one report, so it is given a closed local port to send it to.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_enable_autoscaler_v2=0  # the newer autoscaler never starts workers on machines of one's own
export RAY_ENABLE_RECORD_ACTOR_TASK_LOGGING=1  # gives each trial its own log in the dashboard
export NO_ALBUMENTATIONS_UPDATE=1 HF_HUB_DISABLE_TELEMETRY=1
export PATH="$PWD/.venv/bin:$PATH"
export RAY_worker_niceness=0  # trials get the share of a busy machine that their timed steps got
ulimit -Sn 65536 2>/dev/null || ulimit -Sn hard  # Ray keeps connections to every worker open
unset OMP_NUM_THREADS  # `ray up` sets it to 1
common=(--object-store-memory=500000000)  # images and checkpoints are files

# Ray keeps its sockets in its temporary folder, and a socket's path is short. A long one is reached through a link.
shorten_temporary_folder() {
    local folder=${RAY_TMPDIR:-${TMPDIR:-/tmp}}
    if (( $(printf %s "$folder" | wc -c) > 26 )); then
        mkdir -p "$folder"
        [[ ! -f .temporary-link ]] || rm -f "$(cat .temporary-link)"  # the last start's
        RAY_TMPDIR=$(mktemp -u /tmp/kneetune-XXXXXXXX)
        echo "$RAY_TMPDIR" > .temporary-link
        ln -sT "$folder" "$RAY_TMPDIR"
        export RAY_TMPDIR TMPDIR=$RAY_TMPDIR
    fi
}

# `ray up` copies files and deletes none. A package that an earlier release left would hide a newer module of its name.
remove_outdated_packages() {
    local marker package
    for marker in $(find kneetune search trainables -mindepth 2 -name __init__.py); do
        package=$(dirname "$marker")
        if [[ -e $marker && $package.py -nt $marker ]]; then
            rm -r "$package"
        fi
    done
}

case "$1" in
install)
    remove_outdated_packages
    # The packages and the `kneetune` command are installed again whenever their description has changed.
    wanted=$(cat pyproject.toml constraints.txt <(echo "${@:2}") | sha256sum)
    if [[ "$(cat .installed 2>/dev/null)" != "$wanted" ]]; then
        if [[ ! -x .venv/bin/python3.14 ]]; then  # there is none yet, or an earlier release made it with another Python
            python=$(command -v python3.14 || true)
            "${python:?Python 3.14 is needed on every node, as python3.14}" -m venv --clear .venv
        fi
        .venv/bin/python -m pip install --quiet --constraint constraints.txt --editable . "${@:2}"
        echo "$wanted" > .installed
    fi
    # `ray down` and `ray attach` look for ray on the PATH.
    line="export PATH=\"$PWD/.venv/bin:\$PATH\""
    grep -qxF "$line" ~/.bashrc 2>/dev/null || echo "$line" >> ~/.bashrc
    ;;
head)
    echo "$2" > storage
    ray stop
    shorten_temporary_folder
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml "${common[@]}"
    ;;
worker)
    ray stop
    shorten_temporary_folder
    ray start --address="$RAY_HEAD_IP:6379" "${common[@]}"
    ;;
esac
