#!/bin/sh
# with-wine.sh SHIM COMMAND... runs a command with a Wine prefix of its own, which holds the DLL
# SHIM. The prefix and every process in it, a service too, end with the command.
set -eu
root=$(mktemp -d)
export WINEPREFIX="$root/prefix" CHUBBY_TEST_PREFIX="$root/prefix"
export WINEDEBUG=-all,err+eventlog,err+virtual WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
export USER=chubby # Wine cannot add groups, so its one account stands in for the service's group
unset DISPLAY WAYLAND_DISPLAY
mkdir "$WINEPREFIX" "$root/tmp"
export TMPDIR="$root/tmp" # where Debian's Wine leaves a folder for each prefix
trap 'wineserver -k || :; wineserver -w; rm -rf "$root"' EXIT
trap 'exit 130' HUP INT TERM

# Debian's Wine has no preloader, so a randomly placed heap can cover an address that Windows programs need.
unrandomized() { setarch --addr-no-randomize "$@"; }

boot() {
	wineserver -p 2>"$root/server.log" # so that a service outlives the command that started it
	unrandomized wine wineboot >"$WINEPREFIX/log" 2>&1 || { cat "$WINEPREFIX/log" >&2 && exit 1; }
}

boot
wineserver -k # the boot that fills a prefix leaves two service managers running
wineserver -w
boot
cp "$1" "$WINEPREFIX/drive_c/windows/system32"
shift
unrandomized "$@"
