#!/usr/bin/env bash
# Make three hosts on a bridge that leads nowhere, then run a command:  hosts.sh FOLDER COMMAND ...
# Run it in new network, mount and PID namespaces. Each host has its own of all three, and sees FOLDER/<host> as /mnt.
set -euo pipefail
work=$1
shift
temporary=a-temporary-folder-with-too-long-a-path-for-a-socket
ip link set lo up
ip link add bridge type bridge
ip addr add 192.0.2.1/24 dev bridge
ip link set bridge up
echo 0 > /proc/sys/net/ipv4/ip_forward
mount -t tmpfs none /run
mkdir -p /run/sshd "$work/shared"
ssh-keygen -q -t ed25519 -N "" -f "$work/host_key"
ssh-keygen -q -t ed25519 -N "" -f "$work/key"
sed -E 's#^(root:([^:]*:){4})[^:]*:.*#\1/mnt/home:/bin/bash#' /etc/passwd > "$work/passwd"
printf '127.0.0.1 localhost\n192.0.2.10 head\n192.0.2.11 worker\n192.0.2.20 laptop\n' > "$work/hosts"
echo "nameserver 127.0.0.1" > "$work/resolv.conf"
for file in passwd hosts resolv.conf; do mount --bind "$work/$file" "/etc/$file"; done

for entry in head:10 worker:11 laptop:20; do
    host=${entry%:*}
    mkdir -p "$work/$host"/{home/.ssh,"$temporary",shared}
    cp "$work/key.pub" "$work/$host/home/.ssh/authorized_keys"
    ip netns add "$host"
    ip link add "to-$host" type veth peer name eth0 netns "$host"
    ip link set "to-$host" master bridge up
    ip -n "$host" addr add "192.0.2.${entry#*:}/24" dev eth0
    ip -n "$host" link set eth0 up
    ip -n "$host" link set lo up
    ip -n "$host" route add default via 192.0.2.1
    # bash stays as the host's first process, to reap what its daemons leave.
    nsenter --net="/run/netns/$host" unshare --mount --uts --pid --fork --mount-proc --kill-child bash -c '
        hostname "$2"
        mount --bind "$1/$2" /mnt
        mount --bind "$1/shared" /mnt/shared
        /usr/sbin/sshd -D -f /dev/null -h "$1/host_key" -o StrictModes=no -o PidFile=none -o UsePAM=no \
            -o "SetEnv=TMPDIR=/mnt/$3" & wait' bash "$work" "$host" "$temporary" &
    echo $! > "$work/$host.pid"
    disown
done
cp "$work/key" "$work/laptop/home/.ssh/id_ed25519"
trap 'cat "$work"/*/home/kneetune/.temporary-link | xargs rm -f' EXIT  # the hosts share this machine's /tmp
"$@"
