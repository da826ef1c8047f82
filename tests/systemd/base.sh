#!/bin/sh
# Usage: base.sh FOLDER
# Makes FOLDER/root, a minimal Debian with systemd, and FOLDER/vmlinuz, unless they are there already.
set -eu

base=$1
[ -d "$base" ] && exit 0

mkdir -p "$(dirname "$base")"
work=$(mktemp -d "$base.XXXXXX")
# debootstrap mounts inside a namespace of its own, so nothing of the host is ever under $work.
trap 'rm -rf --one-file-system "$work"' EXIT
echo "Building a small Debian in $base. This takes some minutes, once."
unshare --mount debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,rpm,libnss-extrausers bookworm "$work/root" >"$work/log" 2>&1 ||
	{ tail "$work/log"; exit 1; }
rm -rf "$work"/root/var/cache/apt "$work"/root/var/lib/apt/lists "$work"/root/usr/share/locale

# The cloud kernel has NVMe and ext4 built in, so it boots with no initrd.
kernel=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$kernel")
dpkg-deb --fsys-tarfile "$work"/linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/vmlinuz"
rm "$work"/linux-image-*.deb "$work/log"
mv -T "$work" "$base"
