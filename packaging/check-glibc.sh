#!/bin/sh
# Usage: check-glibc.sh VERSION FILE...
# Fails if a program or shared library needs more than that version of glibc, and names what it needs.
set -eu

oldest=GLIBC_$1
shift
status=0
for file; do
	versions=$(LC_ALL=C readelf --wide --version-info "$file")
	# Names without a number, such as GLIBC_PRIVATE and GLIBC_ABI_DT_RELR, sort last, and so are refused too.
	for needed in $(echo "$versions" | sed -n 's/.* Name: \(GLIBC_[^ ]*\).*/\1/p' | sort -u); do
		if ! printf '%s\n' "$needed" "$oldest" | sort --version-sort --check=quiet; then
			echo "$file needs $needed, but must run on $oldest:" >&2
			readelf --wide --dyn-syms "$file" | grep -o "[^ ]*@$needed\b" >&2 || true
			status=1
		fi
	done
done
exit $status
