#!/bin/sh
# image.sh BUILD ROOT lays out the files of the container image in ROOT, from what make has put in BUILD. Run it as root.
set -eu
umask 022
install -D "$1/bin/chubby" "$2/usr/bin/chubby"
install -D -m 644 -t "$2/usr/share/doc/chubby" "$1/THIRD-PARTY-NOTICES.txt"
install -d "$2/etc" "$2/var/lib"
install -d -o 7470 -g 7470 -m 700 "$2/var/lib/chubby"
echo 'chubby:x:7470:7470::/var/lib/chubby:' >"$2/etc/passwd"
echo 'chubby:x:7470:' >"$2/etc/group"
