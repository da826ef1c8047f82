#!/bin/sh
# Usage: run.sh BASE DEB RPM
# Boots the Debian that base.sh made, with no network, and has guest.sh try the packages in it.
set -eu

base=$1 deb=$2 rpm=$3
here=$(dirname "$0")
work=$(mktemp -d "$base.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

root=$work/root
cp -a --link "$base/root" "$root" # so only new files may be written below
mkdir "$root/test"
cp "$deb" "$root/test/chubby.deb"
cp "$rpm" "$root/test/chubby.rpm"
cp "$here/guest.sh" "$root/test/"
cp "$here/guest.service" "$root/etc/systemd/system/"
rm "$root/etc/hostname" "$root/etc/machine-id"
echo guest >"$root/etc/hostname"
echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
mke2fs -q -t ext4 -d "$root" "$work/disk" 1500M >/dev/null

for boot in first second; do
	timeout --foreground 900 qemu-system-x86_64 -accel tcg -m 768 -display none -monitor none -no-reboot -nic none \
		-serial "file:$work/console" -serial stdio -kernel "$base/vmlinuz" \
		-drive "file=$work/disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=1 \
		-append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 systemd.wants=guest.service systemd.mask=getty.target systemd.setenv=BOOT=$boot" \
		</dev/null | tee "$work/report"
	grep -q "^passed: the $boot boot" "$work/report" || { tail -n 30 "$work/console"; exit 1; }
done
