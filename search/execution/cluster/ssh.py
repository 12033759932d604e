"""A launched cluster's head is reached over SSH, with the user and key that `ray up` used."""

import os
import shlex
import shutil
import socket
import subprocess
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from kneetune.errors import UserError
from kneetune.search.execution.cluster.places import Remote

DASHBOARD_PORT = 8265
CONNECTION_FAILED = 255  # ssh's own exit code; any other is its command's


class Unreachable(UserError):
    """The cluster does not answer. Whatever runs there is unharmed."""

    def __init__(self, remote: Remote, cause: str) -> None:
        super().__init__(
            f"the cluster '{remote.name}' cannot be reached ({_one_line(cause)}). A search that is running there goes "
            "on. Try again, launch it again with `ray up`, or pass cluster=none to run on this machine."
        )


@contextmanager
def tunnel(remote: Remote) -> Iterator[str]:
    """Yield an address on this machine that leads to the head's dashboard, which listens on its loopback only."""
    port = _free_port()
    forwarding = ["-L", f"127.0.0.1:{port}:127.0.0.1:{DASHBOARD_PORT}"]
    # `cat` ends with this process's pipe, so no tunnel is left behind.
    command = _ssh_command(remote, "echo ready; cat", forwarding)
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, start_new_session=True) as ssh:
        assert ssh.stdout and ssh.stderr
        try:
            if not any(line.strip() == "ready" for line in ssh.stdout):
                raise Unreachable(remote, ssh.stderr.read())
            yield f"http://127.0.0.1:{port}"
        finally:
            ssh.terminate()


def runs_ray(remote: Remote) -> bool:
    """Ask the head whether Ray is running on it."""
    done = subprocess.run(_ssh_command(remote, "pgrep -x gcs_server"), stdin=DEVNULL, capture_output=True, check=False)
    if done.returncode == CONNECTION_FAILED:
        raise Unreachable(remote, done.stderr.decode(errors="replace"))
    return done.returncode == 0


def fetch(remote: Remote, folder: str, names: Sequence[str], target: Path) -> None:
    """Copy these files and folders of a `folder` on the head into the empty folder `target`.

    After an error, `target` may hold a part of them.
    """
    packing = shlex.join(["tar", "--create", "--hard-dereference", "--directory", folder, "--", *names])
    with subprocess.Popen(_ssh_command(remote, packing), stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as ssh:
        assert ssh.stdout
        try:
            _unpack(ssh.stdout, target)
            archive_fault = ""
        except tarfile.TarError as error:
            archive_fault = str(error)
        _, errors = ssh.communicate()
    cause = errors.decode(errors="replace") or archive_fault
    if ssh.returncode == CONNECTION_FAILED:
        raise Unreachable(remote, cause)
    if ssh.returncode or archive_fault:
        raise UserError(f"{folder} on the head cannot be copied ({_one_line(cause)}); run the same command again")


def _unpack(stream: IO[bytes], target: Path) -> None:
    """Write an archive's plain files under `target`. They get this account's usual permissions, not the head's."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            file = (target / member.name).resolve()
            if not (member.isfile() and file.is_relative_to(target.resolve())):
                continue
            content = archive.extractfile(member)
            assert content
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as copy:
                shutil.copyfileobj(content, copy)


def _free_port() -> int:
    """Return the dashboard's usual port if it is free on this machine, and otherwise any free one."""
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", DASHBOARD_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        _, port = probe.getsockname()
    return port


def _ssh_command(remote: Remote, command: str, arguments: Sequence[str] = ()) -> list[str]:
    """Return the command line that runs `command` on the head. `arguments` are for ssh itself."""
    assert remote.config and remote.head
    auth = remote.config["auth"]
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": "15",
        "ServerAliveInterval": "5",
        "ExitOnForwardFailure": "yes",
        "LogLevel": "ERROR",
    }
    if remote.config["provider"]["type"] == "local":
        options["StrictHostKeyChecking"] = "accept-new"
    else:  # a cloud gives an old address to a new machine
        options["StrictHostKeyChecking"] = "no"
        options["UserKnownHostsFile"] = os.devnull
    if proxy := auth.get("ssh_proxy_command"):
        options["ProxyCommand"] = proxy
    flags = [f"-o{name}={value}" for name, value in options.items()]
    if key := auth.get("ssh_private_key"):
        flags += ["-i", str(Path(key).expanduser())]
    return ["ssh", *flags, *arguments, "-l", auth["ssh_user"], "--", remote.head, command]


def _one_line(text: str) -> str:
    """Shorten another program's complaint to its end, on one line."""
    return " ".join(text.split())[-300:]
