#!/bin/sh
# Removes a service that runs this package's program, and keeps its data.
# On a removal, as against an upgrade, dpkg passes "remove" and rpm passes 0.
set -e
case $1 in remove | 0)
	if grep -qs '^ExecStart="/usr/bin/chubby"' /etc/systemd/system/chubby.service && [ -d /run/systemd/system ]; then
		/usr/bin/chubby service uninstall
	fi
esac
