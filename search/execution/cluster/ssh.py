"""The way to a launched cluster's head, with the user and key that `ray up` used."""

import os
import shlex
import socket
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kneetune.errors import UserError
from kneetune.search.execution.cluster.find import Remote

DASHBOARD = 8265


def unreachable(remote: Remote, cause: str) -> UserError:
    return UserError(
        f"the cluster '{remote.name}' cannot be reached ({' '.join(cause.split())[-300:]}). A search that is running "
        "there goes on. Try again, launch it again with `ray up`, or pass cluster=none to run on this machine."
    )


@contextmanager
def tunnel(remote: Remote) -> Iterator[str]:
    """Yields the address here of the head's dashboard, which listens on its loopback only."""
    with socket.socket() as probe:
        with suppress(OSError):
            probe.bind(("127.0.0.1", DASHBOARD))
        if not probe.getsockname()[1]:
            probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # `cat` ends with this process's pipe, so no tunnel is left behind.
    command = _ssh(remote, ["-L", f"127.0.0.1:{port}:127.0.0.1:{DASHBOARD}"], "echo ready; cat")
    pipes = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=pipes, text=True, start_new_session=True) as ssh:
        assert ssh.stdout and ssh.stderr
        try:
            if not any(line.strip() == "ready" for line in ssh.stdout):
                raise unreachable(remote, ssh.stderr.read())
            yield f"http://127.0.0.1:{port}"
        finally:
            ssh.terminate()


def fetch(remote: Remote, folder: str, names: Sequence[str], target: Path) -> None:
    """Copy these files and folders of a folder on the head. Each file is replaced whole, or not at all."""
    command = _ssh(remote, [], shlex.join(["tar", "-c", "-C", folder, "--", *names]))
    with tempfile.TemporaryDirectory(dir=target, prefix=".") as draft:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as ssh:
            with suppress(tarfile.TarError), tarfile.open(fileobj=ssh.stdout, mode="r|") as archive:
                archive.extractall(draft, filter="data")
            errors = ssh.communicate()[1].decode(errors="replace")
        if ssh.returncode:
            raise unreachable(remote, errors)
        for file in [file for file in Path(draft).rglob("*") if file.is_file()]:
            (place := target / file.relative_to(draft)).parent.mkdir(parents=True, exist_ok=True)
            file.replace(place)


def _ssh(remote: Remote, arguments: Sequence[str], command: str) -> list[str]:
    assert remote.config is not None
    auth = remote.config["auth"]
    options = {"ConnectTimeout": 15, "ServerAliveInterval": 5, "ExitOnForwardFailure": "yes", "LogLevel": "ERROR"}
    if remote.config["provider"]["type"] == "local":
        options |= {"StrictHostKeyChecking": "accept-new"}
    else:  # a cloud gives an old address to a new machine
        options |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": os.devnull}
    if proxy := auth.get("ssh_proxy_command"):
        options |= {"ProxyCommand": proxy}
    key = ["-i", str(Path(auth["ssh_private_key"]).expanduser())] if "ssh_private_key" in auth else []
    flags = [f"-o{name}={value}" for name, value in options.items()]
    return ["ssh", "-oBatchMode=yes", *flags, *key, *arguments, "-l", auth["ssh_user"], "--", str(remote.head), command]
