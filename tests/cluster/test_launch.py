"""The cluster files, finding a cluster, and a real launch."""

import json
import os
import resource
import shutil
import subprocess
import sys
from unittest import mock

import pytest
import yaml

from kneetune.cli.main import main
from kneetune.errors import UserError
from kneetune.search.execution.cluster import credentials
from kneetune.search.execution.cluster.find import find_cluster
from kneetune.search.execution.cluster.places import Joined
from tests.support import ROOT, python

FILES = ["cluster.yaml", "clusters/aws.yaml", "clusters/gcp.yaml"]
# Ray's schema lets any key through under `provider`.
PROVIDER_KEYS = {
    "local": {"type", "head_ip", "worker_ips"},
    "aws": {"type", "region", "cache_stopped_nodes"},
    "gcp": {"type", "project_id", "region", "availability_zone", "use_internal_ips"},
}


def read(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_the_files_fit_rays_schema_and_inherit_none_of_its_commands():
    code = f"""
import json, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
configs = [prepare_config(yaml.safe_load(open(name))) for name in {FILES}]
list(map(validate_config, configs))
print(json.dumps(configs))
"""
    for config in json.loads(python(code).splitlines()[-1]):
        commands = [command for key, value in config.items() if key.endswith("_commands") for command in value]
        assert all("clusters/node.sh" in command for command in commands)
        assert all((ROOT / path).exists() for path in config["file_mounts"].values())
        assert config["auth_mode"] == "token"


@pytest.mark.parametrize("name", FILES)
def test_the_files_keep_the_nodes_closed_and_scale_from_zero(name):
    config = read(name)
    assert set(config["provider"]) == PROVIDER_KEYS[config["provider"]["type"]]
    for kind in config.get("available_node_types", {}).values():
        node = kind["node_config"]
        if config["provider"]["type"] == "aws":
            assert node["SecurityGroupIds"] and node["IamInstanceProfile"]
        else:
            assert all(disk["initializeParams"]["diskType"].endswith("/pd-balanced") for disk in node["disks"])
            assert all("accessConfigs" not in interface for interface in node["networkInterfaces"])
        assert "GPU" not in kind["resources"] or (kind["min_workers"] == 0 and "spot" in str(node).lower())


@pytest.fixture
def laptop(monkeypatch, tmp_path):
    monkeypatch.delenv("RAY_ADDRESS")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for name in ("HOME", "TMPDIR", "KNEETUNE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "ray").mkdir()
    return tmp_path


def test_a_launched_cluster_is_known_after_a_reboot_and_forgotten_after_ray_down(laptop):
    def state(word):
        (laptop / "ray/cluster-kneetune.state").write_text(json.dumps({"192.0.2.10": {"state": word}}))

    assert find_cluster(None) is None
    (laptop / "ray-config-1").write_text(json.dumps({"config": read("cluster.yaml")}))
    state("running")
    assert find_cluster("none") is None
    assert find_cluster(None).head == "192.0.2.10"
    for file in (laptop / "ray-config-1", laptop / "ray/cluster-kneetune.state"):
        file.unlink()
    assert find_cluster(None).head == "192.0.2.10"
    state("terminated")
    assert find_cluster(None) is None


def test_a_mac_finds_the_launch_where_ray_notes_it_there(laptop, monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    answers = python("""
import sys
from ray._common.utils import get_default_ray_temp_dir
from kneetune.search.execution.cluster.node_files import ray_folder
for sys.platform in ("linux", "darwin"):
    print(ray_folder(), get_default_ray_temp_dir())
""")
    assert answers.split() == [str(laptop / "ray")] * 2 + ["/tmp/ray"] * 2


def test_a_reboot_before_the_first_search_gives_no_quiet_local_run(laptop, monkeypatch, capsys):
    """`ssh` is a script that notes its call, and exits with the code in a file."""
    monkeypatch.chdir(laptop)
    monkeypatch.setenv("PATH", str(laptop), prepend=os.pathsep)
    (laptop / "ssh").write_text('#!/bin/sh\necho "$@" >> asked; exit $(cat code)')
    (laptop / "ssh").chmod(0o700)
    shipped = (ROOT / "cluster.yaml").read_text()
    for unready in (shipped, shipped + "half: [edited"):
        (laptop / "cluster.yaml").write_text(unready)
        assert find_cluster(None) is None and not capsys.readouterr().out

    (laptop / "cluster.yaml").write_text(shipped.replace("YOUR_USER", "me"))
    assert find_cluster(None) is None and not (laptop / "asked").exists()
    assert "pass cluster=cluster.yaml" in capsys.readouterr().out
    for code, problem in (("1", "is not launched"), ("255", "cannot be reached")):
        (laptop / "code").write_text(code)
        with pytest.raises(UserError, match=problem):
            find_cluster("cluster.yaml")
    (laptop / "code").write_text("0")
    assert find_cluster("cluster.yaml").head == find_cluster(None).head == "192.0.2.10"
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("cluster.yaml", {}),
        ("clusters/aws.yaml", {"AWS_EC2_METADATA_DISABLED": "false"}),
        ("clusters/gcp.yaml", {"GCE_METADATA_ROOT": "metadata.google.internal"}),
    ],
)
def test_only_a_clouds_head_may_use_its_instances_credentials_for_a_bucket(laptop, name, variables):
    """Nothing is contacted: the variables alone are looked at."""
    shutil.copy(ROOT / name, laptop / "ray_bootstrap_config.yaml")
    with mock.patch.dict(os.environ, HOME=str(laptop), clear=True):
        find_cluster("none")
        assert dict(os.environ) == {"HOME": str(laptop), **variables}


@pytest.mark.parametrize(
    ("vendor", "cloud", "turned_off"),
    [
        ("LENOVO", "aws", {"AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"}),
        ("Google", "aws", {"AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK"}),
        ("Amazon EC2", "aws", {"NO_GCE_CHECK"}),
        ("Google", "gcp", {"AWS_EC2_METADATA_DISABLED"}),
    ],
)
def test_only_a_machine_of_the_clusters_own_cloud_keeps_its_credentials(
    tmp_path, monkeypatch, vendor, cloud, turned_off
):
    monkeypatch.setattr(credentials, "VENDOR_FILE", tmp_path / "vendor")
    (tmp_path / "vendor").write_text(f"{vendor}\n")
    with mock.patch.dict(os.environ, clear=True):
        credentials.choose_launch_credentials(cloud)
        assert dict(os.environ) == dict.fromkeys(turned_off, "true")


@pytest.mark.parametrize("hard", [2000, None])
def test_a_node_starts_ray_with_as_many_open_files_as_it_may(tmp_path, hard):
    (tmp_path / "clusters").mkdir()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    shutil.copy(ROOT / "clusters/node.sh", tmp_path / "clusters")
    (tmp_path / ".venv/bin/ray").write_text("#!/bin/bash\nulimit -Sn")  # it stands in for Ray
    (tmp_path / ".venv/bin/ray").chmod(0o700)
    _, own = resource.getrlimit(resource.RLIMIT_NOFILE)
    script = f"ulimit -Sn 256; ulimit -Hn {hard or own}; RAY_HEAD_IP=none RAY_TMPDIR=/tmp bash clusters/node.sh worker"
    limits = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, text=True).split()
    assert set(limits) == {str(min(hard or own, 65536))}


def test_on_windows_the_command_says_to_use_wsl():
    code = "import sys; sys.platform = 'win32'; from kneetune.cli.main import main"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and "WSL" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("content", [b"", b"\0" * 50, b'{"cluster_name": "kne', b"{}"])
def test_a_damaged_note_is_written_again_or_named(laptop, content):
    state = laptop / "ray/cluster-kneetune.state"
    state.write_text(json.dumps({"192.0.2.10": {"state": "running"}}))
    (laptop / "ray-config-1").write_text(json.dumps({"config": read("cluster.yaml")}))
    find_cluster(None)
    (note,) = (laptop / "clusters").glob("*.json")
    note.write_bytes(content)
    assert find_cluster(None).head == "192.0.2.10"
    (laptop / "ray-config-1").unlink()
    note.write_bytes(content)
    with pytest.raises(UserError, match=str(note)):
        find_cluster(None)
    assert find_cluster("none") is None


def test_a_node_of_an_earlier_release_is_installed_again_and_no_old_package_hides_a_module(tmp_path):
    node = tmp_path / "kneetune"
    for name in ("clusters/node.sh", "pyproject.toml", "constraints.txt"):
        (node / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, node / name)
    older = ["search/plan/__init__.py", "search/plan/cost/__init__.py", "search/config.py"]
    newer = ["search/plan.py", "search/config/__init__.py", "kneetune/__init__.py", "trainables/__init__.py"]
    for written, names in enumerate([older, newer]):
        for name in names:
            (node / name).parent.mkdir(parents=True, exist_ok=True)
            (node / name).touch()
            os.utime(node / name, (written, written))
    (node / ".installed").write_text("an earlier release")
    (node / ".venv/bin").mkdir(parents=True)
    on_path = tmp_path / "bin"
    on_path.mkdir()
    name = "python" + (ROOT / ".python-version").read_text().strip()
    for program in (node / ".venv/bin/python", on_path / name):
        program.write_text('#!/bin/sh\necho "$@"')
        program.chmod(0o700)

    def install():
        command = ["bash", node / "clusters/node.sh", "install"]
        environment = os.environ | {"HOME": str(tmp_path), "PATH": f"{on_path}:{os.environ['PATH']}"}
        return subprocess.check_output(command, env=environment, text=True)

    assert install().startswith("-m venv --clear .venv\n-m pip install")  # its environment has an older Python
    assert install() == ""
    shutil.copy(on_path / name, node / ".venv/bin")
    (node / ".installed").write_text("an earlier release")
    assert install().startswith("-m pip install")
    assert all((node / name).exists() for name in newer) and not (node / "search/plan").exists()


def test_ray_address_names_a_cluster_to_join_or_to_submit_to(laptop, monkeypatch, capsys):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert find_cluster(None) == Joined("auto", None)
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    assert find_cluster(None).dashboard == "http://127.0.0.1:8265"
    monkeypatch.setenv("RAY_ADDRESS", "ray://127.0.0.1:10001")
    assert main(["search"]) == main(["search", f"cluster={ROOT / 'cluster.yaml'}"]) == 2
    errors = capsys.readouterr().err
    assert "dashboard's http:// address" in errors and "is not launched" in errors


@pytest.mark.cluster
def test_a_real_launch_on_two_hosts_from_a_third(tmp_path):
    assert os.geteuid() == 0, "making the hosts needs root"
    sealed = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    hosts = ["bash", ROOT / "tests/cluster/hosts.sh", tmp_path]
    scenario = [sys.executable, "-m", "tests.cluster.scenario", tmp_path]
    hung_after = 1800  # seconds. This is no test of speed: a slow machine needs a third of that
    assert subprocess.run([*sealed, *hosts, *scenario], cwd=ROOT, timeout=hung_after).returncode == 0
