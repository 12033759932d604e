"""This is a user's day with a cluster. It runs among the hosts of hosts.sh, and prints each step as it passes."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

import kneetune
from kneetune.data.phantoms import write_phantoms
from tests.support import ROOT, TINY

WORK = Path(sys.argv[1])
ADDRESSES = {"head": "192.0.2.10", "worker": "192.0.2.11", "laptop": "192.0.2.20"}
CLONE = WORK / "laptop/home/clone"
HEAD_RUN = WORK / "head/home/kneetune-runs/runs/a"
KEYS = [key for key in TINY if not key.startswith(("resources", "trial.epochs"))]
# A trial takes all of a node's CPUs, so each node runs one.
SEARCH = shlex.join(["python", "search/run.py", "space=mine.yaml", "data=~/knees", "out=runs/a", *KEYS])
SEARCH += f" resources.cpus={os.cpu_count()} resources.gpus=0"
STARTED = time.monotonic()


def start(host, command):
    """Start a shell command on a host, in the clone if the host has one."""
    options = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR", "-i", WORK / "key"]
    script = f"export PATH={Path(sys.executable).parent}:$PATH; cd ~/clone 2>/dev/null; {command}"
    ssh = ["ssh", *options, f"root@{ADDRESSES[host]}", script]
    return subprocess.Popen(ssh, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def run(host, command, code=0):
    process = start(host, command)
    output = process.communicate(timeout=400)[0]
    assert process.returncode == code, f"{command} gave {process.returncode}:\n{output}"
    return output


def read_until(process, pattern):
    seen = ""
    for line in process.stdout:
        seen += line
        if found := re.search(pattern, line):
            return found
    raise AssertionError(f"no line matched {pattern}:\n{seen}")


def passed(step):
    print(f"{time.monotonic() - STARTED:4.0f} s  {step}", flush=True)


def set_up():
    """The laptop has a clone, and only the head has the data. The nodes can reach no index, so they are installed."""
    CLONE.mkdir()
    for name in ("clusters", "kneetune", "search", "spaces", "trainables"):
        shutil.copytree(ROOT / name, CLONE / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("constraints.txt", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, CLONE)
    config = (ROOT / "cluster.yaml").read_text()
    edits = {", 192.0.2.12": "", "YOUR_USER": "root", "/shared/kneetune": "/mnt/shared/kneetune"}
    for old, new in edits.items():
        config = config.replace(old, new)
    (CLONE / "cluster.yaml").write_text(config)
    (CLONE / "mine.yaml").write_text(
        "tasks: [acl]\nvary: {augment_p: {low: 0, high: 1, step: 0.125}}\ntrial: {epochs: 6}"
    )
    write_phantoms(WORK / "head/home/knees", train=80, valid=20, size=24, slices=(2, 4))
    requirements = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    stamp = hashlib.sha256(requirements + b"\n")  # as node.sh notes it
    for host in ("head", "worker"):
        project = WORK / host / "home/kneetune"
        project.mkdir()
        (project / ".venv").symlink_to(sys.prefix)
        (project / ".installed").write_text(f"{stamp.hexdigest()}  -\n")
    while any(start(host, "true").wait() for host in ADDRESSES):
        time.sleep(0.2)


def start_search():
    """Start the search on the laptop. Return the process to read from, and its pid on the laptop."""
    search = start("laptop", f"echo pid $$; exec {SEARCH}")
    return search, read_until(search, r"pid (\d+)")[1]


def ask(dashboard, path, token=True):
    """Return the dashboard's answer to the laptop."""
    header = '-H "Authorization: Bearer $(cat ~/.ray/auth_token)"' if token else ""
    return run("laptop", f"curl -s {header} '{dashboard}{path}'")


def trials_by_node(dashboard):
    tasks = json.loads(ask(dashboard, "/api/v0/tasks?limit=1000"))["data"]["result"]["result"]
    return {
        task["node_id"]: task
        for task in tasks
        if re.fullmatch(r"acl \w+ augment_p=[\d.]+", task["name"]) and task["state"] == "FINISHED"
    }


def hold_the_worker():
    """Freeze it in the middle of a trial, so that the search cannot end before the next steps have."""
    run("worker", "until pkill -STOP -f '^ray::acl '; do sleep 0.05; done")


def change_the_code(folder):
    """From now on, each process that imports this copy's trainables notes, in its host's /mnt, where they were."""
    with (folder / "trainables/__init__.py").open("a") as file:
        file.write("with open('/mnt/imported', 'a') as file:\n    print(__file__, file=file)\n")


def imported_on(host):
    return (WORK / host / "imported").read_text()


def launch():
    run("laptop", "ray up -y cluster.yaml")
    run("laptop", "rm -r $TMPDIR/ray $TMPDIR/ray-config-*")  # as a reboot does
    assert "pass cluster=cluster.yaml" in run("laptop", "kneetune search data=nowhere", code=2)
    output = run("laptop", "kneetune doctor cluster=cluster.yaml backbone=test_resnet image_size=32 slices=2")
    assert output.count("written to /mnt/shared/kneetune/, and resumed exactly") == 2, output
    assert "192.0.2.10: CPU" in output and "192.0.2.11: CPU" in output, output
    run("laptop", "ray up -y --no-restart cluster.yaml")
    change_the_code(CLONE)
    passed("ray up; the cluster was found again after a reboot, and both its nodes passed a checkup")


def watch_then_cancel():
    watching, pid = start_search()
    dashboard = read_until(watching, r"nodes 192.0.2.10, 192.0.2.11. Dashboard: (\S+)")[1]
    assert "result" not in ask(dashboard, "/api/v0/tasks", token=False)
    assert "127.0.0.1:8265" in run("head", "ss -ltn 'sport = :8265'")
    while len(found := trials_by_node(dashboard)) < 2:
        assert watching.poll() is None, watching.stdout.read()
        time.sleep(1)
    task = next(iter(found.values()))
    log = ask(dashboard, f"/api/v0/logs/file?task_id={task['task_id']}")
    assert f"{task['name']}: epoch " in log, log
    hold_the_worker()
    while not any('"epoch"' in record.read_text() for record in HEAD_RUN.glob("trials/*/record.json")):
        time.sleep(0.2)
    assert (WORK / "worker/home/kneetune/kneetune/search/run.py").is_file()
    assert "working_dir_files" in imported_on("head") and "working_dir_files" in imported_on("worker")
    passed("named trials and their logs, on both nodes, with the laptop's code")

    run("laptop", f"kill -KILL {pid}")
    assert re.search(r": running\..*acl +axial", run("laptop", "kneetune status runs/a"), re.DOTALL)
    assert "is cancelled" in run("laptop", "kneetune cancel runs/a")
    passed("the search outlived its laptop's process, gave its status, and was cancelled")


def resume_and_collect():
    watching, pid = start_search()
    read_until(watching, "Resuming")
    hold_the_worker()
    run("laptop", f"kill -INT {pid}")
    read_until(watching, "Detached")
    watching = start("laptop", SEARCH)
    read_until(watching, "Attaching")
    assert not (HEAD_RUN / "summary.json").exists()
    os.kill(int((WORK / "worker.pid").read_text()), signal.SIGKILL)
    output = watching.communicate(timeout=400)[0]
    assert watching.returncode == 0, output
    assert "Export: /mnt/home/clone/runs/a/export" in output, output
    trials = pd.read_csv(CLONE / "runs/a/trials.csv")
    assert (len(trials), set(trials["status"])) == (27, {"finished", "stopped"})
    assert (CLONE / "runs/a/report.html").exists() and not (CLONE / "runs/a/exams.parquet").exists()
    assert len(kneetune.load(CLONE / "runs/a/export").predict(WORK / "head/home/knees/valid")) == 20
    assert list((WORK / "worker/home/.cache/kneetune/views").iterdir())
    passed("attached again, lost the worker, and brought back a whole export")


def work_on_the_head():
    small = shlex.join([*KEYS, "tasks=[acl]", "planes=[axial]", "trial.augment_p=0", "trial.epochs=1"])
    shutil.copytree(CLONE, WORK / "head/home/another", symlinks=True)
    output = run("head", f"python ~/another/search/run.py data=~/knees {small}")
    assert "py_modules_files" in imported_on("head"), "the workers did not run the driver's code"
    assert "on the cluster's nodes 192.0.2.10." in output and "Export: /mnt/home/runs/" in output, output
    output = run(
        "head", f"RAY_ADDRESS=http://127.0.0.1:8265 kneetune search data=~/knees {small} resources.cpus=999", 2
    )
    assert "Running on the cluster" in output and "the largest machine has" in output, output
    run("head", "pkill -STOP -x sshd -P 1; (sleep 20; pkill -CONT -x sshd) > /dev/null 2>&1 &")
    assert "cannot be reached" in run("laptop", SEARCH, code=2)
    passed("a search on the head; an impossible request and a silent head are errors")


def take_down():
    run("laptop", "ray down -y cluster.yaml")
    assert "gcs_server" not in run("head", "ps -eo args")
    assert "on the cluster" not in run("laptop", "python search/run.py data=nowhere", code=2)
    header, counts = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2]]
    assert counts[header.index("InAddrErrors")] == "0", "a host sent packets to an address outside the cluster"
    passed("ray down; nothing was sent beyond the cluster")


if __name__ == "__main__":
    set_up()
    launch()
    watch_then_cancel()
    resume_and_collect()
    work_on_the_head()
    take_down()
