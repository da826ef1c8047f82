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
deb:
  triggers:
    activate_noawait: [ldconfig]
rpm:
  buildhost: localhost
  scripts:
    posttrans: packaging/ldconfig.sh
overrides:
  deb:
    depends: ["libc6 (>= ${PACKAGE_GLIBC})", passwd]
  rpm:
    scripts:
      postremove: packaging/ldconfig.sh
    # rpmbuild gives these requirements to any package whose programs link the library.
    provides:
      - libchubby.so.1()(64bit)
      - libchubby.so.1(CHUBBY_1)(64bit)
    depends:
      - glibc >= ${PACKAGE_GLIBC}
      - libc.so.6(GLIBC_${PACKAGE_GLIBC})(64bit)
      - libc.so.6()(64bit)
      - libdl.so.2()(64bit)
      - libpthread.so.0()(64bit)
      - /bin/sh
      - /usr/sbin/useradd
