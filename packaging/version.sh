#!/bin/sh
# Usage: version.sh VERSION
# Prints a version as deb and rpm must have it to sort it rightly: a candidate before
# its release (1.2.0~rc1), and later commits after it (1.2.0+3.g1a2b3c4).
set -eu
echo "$1" | sed -E \
	-e "s/^0\.0\.0-g/0.0.0-$(git rev-list --count HEAD 2>/dev/null || echo 0)-g/" \
	-e 's/-([0-9]+)-g([0-9a-f]+)/+\1.g\2/' \
	-e '/\+/s/-dirty$/.dirty/' -e 's/-dirty$/+dirty/' \
	-e 's/-/~/' -e 's/-/./g'
