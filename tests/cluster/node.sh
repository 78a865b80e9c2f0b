#!/bin/sh
# Process 1 of a node of the test cluster, in namespaces of its own; see hosts.py.
# Usage: node.sh FOLDER NAME. Prints a line when its network can be wired, reads one when that is
# done, and ends, with all that runs on the node, when standard input does.
set -eu
folder=$1 name=$2
PATH=$PATH:/usr/sbin:/sbin

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
mkdir -m 1777 /run/tmp
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
for entry in "$folder"/etc/*; do
    mount --bind "$entry" "/etc/${entry##*/}"
done
echo "$name" >/proc/sys/kernel/hostname
echo ready
read -r _

"$(command -v sshd)" -D -e >>"$folder/log/$name" 2>&1 &
# A shell that waits reaps the orphans that process 1 inherits.
cat >/dev/null
