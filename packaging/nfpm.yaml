# The deb and the rpm. Each is the tree that `make install` has put in $STAGE.
name: chubby
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: net
maintainer: The Chubby project
description: |
  Lock service for distributed systems
  Chubby keeps locks and small files in a replicated cell. This package holds
  the daemon, the command and the C library. To run a member on this host, see
  "chubby service install --help".
contents:
  - src: ${STAGE}/usr
    dst: /usr
    type: tree
    expand: true
scripts:
  postinstall: packaging/postinstall.sh
  preremove: packaging/preremove.sh
  postremove: packaging/postremove.sh
rpm:
  buildhost: localhost
overrides:
  deb:
    depends: ["libc6 (>= ${PACKAGE_GLIBC})", passwd]
  rpm:
    depends: ["glibc >= ${PACKAGE_GLIBC}", /usr/sbin/useradd]
