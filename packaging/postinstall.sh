#!/bin/sh
# Restarts a service that is running this package's program. It starts none.
set -e
if grep -qs '^ExecStart="/usr/bin/chubby"' /etc/systemd/system/chubby.service && [ -d /run/systemd/system ]; then
	case $(systemctl is-active chubby) in active | activating)
		/usr/bin/chubby service restart || echo "chubby: mend that, then run 'chubby service restart'" >&2
	esac
fi
