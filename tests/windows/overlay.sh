#!/bin/sh
# Writes DIR/overlay.json, for `go build -overlay`: three small changes that pass over what
# Wine 8 lacks. Only the programs that these tests run are built with it.
set -eu
mkdir -p "$1"
dir=$(realpath "$1")
src=$(go env GOROOT)/src
udp=$src/net/fd_windows.go
delete=$src/internal/syscall/windows/at_windows.go
service=$PWD/installer/system_windows.go

# patched FILE SCRIPT NAME
patched() {
	sed "$2" "$1" >"$dir/$3"
	if cmp -s "$1" "$dir/$3"; then
		echo "$0: the change no longer applies to $1" >&2
		exit 1
	fi
}

# 10045 is WSAEOPNOTSUPP.
patched "$udp" '/SIO_UDP_NETRESET/{n;s/err != nil/& \&\& err != syscall.Errno(10045)/}' udp.txt
patched "$delete" 's/^var TestDeleteatFallback bool/& = true/' delete.txt
patched "$service" '/SERVICE_SID_INFO\|OnNonCrashFailures/s/^\t*\(.*\),$/func() error { if err := \1; err != windows.ERROR_INVALID_LEVEL { return err }; return nil }(),/' service.txt
printf '{"Replace": {"%s": "%s", "%s": "%s", "%s": "%s"}}\n' \
	"$udp" "$dir/udp.txt" "$delete" "$dir/delete.txt" "$service" "$dir/service.txt" >"$dir/overlay.json"
