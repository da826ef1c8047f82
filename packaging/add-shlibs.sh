#!/bin/sh
# Usage: add-shlibs.sh DEB
# Adds the control file that nfpm cannot write. From it, dpkg-shlibdeps learns what a package must depend on
# if its programs link libchubby.
set -eu
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dpkg-deb --raw-extract "$1" "$work/tree"
echo "libchubby 1 chubby (>= $(dpkg-deb --field "$1" Version))" >"$work/tree/DEBIAN/shlibs"
# Ubuntu's dpkg-deb would choose zstd, which Debian 11 cannot read.
dpkg-deb --root-owner-group -Zgzip -z6 --build "$work/tree" "$1" >/dev/null
