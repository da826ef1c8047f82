#!/bin/sh
# Usage: root.sh ARCH FOLDER
# Makes FOLDER a small Debian 11 for amd64 or arm64, unless it is there already. The host must be amd64.
set -eu

arch=$1 root=$2
[ -d "$root" ] && exit 0

mkdir -p "$(dirname "$root")"
work=$(mktemp -d "$root.XXXXXX")
# debootstrap mounts inside a namespace of its own, so nothing of the host is ever under $work.
trap 'rm -rf --one-file-system "$work"' EXIT
trap 'exit 1' INT TERM
echo "Building a small Debian 11 in $root. This takes some minutes, once."

bootstrap() {
	unshare --mount debootstrap --variant=minbase --arch="$arch" "$@" bullseye "$work/root" >"$work/log" 2>&1 ||
		{ tail "$work/log"; exit 1; }
}

case $arch in
amd64)
	bootstrap --include=python3-venv,gcc,libc6-dev,pkg-config,dpkg-dev
	# Debian's way to forbid packages to start services.
	printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$work/root/usr/sbin/policy-rc.d"
	;;
arm64)
	# The kernel runs arm64 programs only if QEMU is registered with it, which would change the host. So these packages,
	# and QEMU's own, are only unpacked: installing them would run their scripts.
	bootstrap --foreign --include=python3-venv,libc6-dev
	for deb in "$work"/root/var/cache/apt/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$work/root"
	done
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download qemu-user-static)
	dpkg-deb --fsys-tarfile "$work"/qemu-user-static_*.deb | tar -x -C "$work/root" ./usr/bin/qemu-aarch64-static
	;;
esac
rm -rf "$work"/root/var/cache/apt/archives/*.deb "$work"/root/var/lib/apt/lists/*_* "$work"/root/usr/share/locale
mv -T "$work/root" "$root"
