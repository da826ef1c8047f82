#!/bin/sh
# During an upgrade, ldconfig would trip over the copies that dpkg keeps.
set -e
[ "$1" = upgrade ] || ldconfig
