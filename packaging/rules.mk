# The manual and completions of `make install`, the packages, and their test. Included by the top Makefile.

CACHE        := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/chubby
NFPM_VERSION := v2.47.0
NFPM         := $(CACHE)/nfpm-$(NFPM_VERSION)/nfpm
NOTICES      := $(BUILD)/THIRD-PARTY-NOTICES.txt
WIN_NOTICES  := $(BUILD)/windows/THIRD-PARTY-NOTICES.txt
MINGW_TERMS  ?= /usr/share/doc/mingw-w64-common/copyright
DIST         ?= dist
STAGE        := $(abspath $(BUILD))/stage
SHARE         = $(DESTDIR)$(PREFIX)/share
RELEASE      := $(BUILD)/release
HOST_ARCH     = $(shell go env GOHOSTARCH)
ARCH          = $(shell go env GOARCH)
LINUX_NAME    = chubby-$(VERSION)-linux-$(ARCH)
WINDOWS_NAME  = chubby-$(VERSION)-windows-amd64

PACKAGE_VERSION = $(shell packaging/version.sh '$(VERSION)')

# The command that writes the man pages and completions. It must run on this host.
MANUAL_COMMAND ?= $(BUILD)/bin/chubby

# The oldest glibc that a release runs on. It is built against conda-forge's copy of that version, for each processor.
GLIBC         := 2.28
SYSROOTS      := $(CACHE)/glibc-$(GLIBC)
MACHINE_amd64 := x86_64
MACHINE_arm64 := aarch64
SYSROOT_amd64 ?= $(SYSROOTS)-64/x86_64-conda-linux-gnu/sysroot
SYSROOT_arm64 ?= $(SYSROOTS)-aarch64/aarch64-conda-linux-gnu/sysroot

# Otherwise the static library would call helpers that only the libgcc of GCC 10 and later is sure to have.
CC_FLAGS_arm64 := -mno-outline-atomics

# $(call tool,ARCH,NAME) is gcc, ar or objcopy for that processor.
tool = $(if $(filter-out $(HOST_ARCH),$(1)),$(MACHINE_$(1))-linux-gnu-)$(2)

# $(call release_cc,ARCH). A cross compiler looks in its own, newer glibc before the sysroot, unless each folder is named.
release_cc = $(strip $(call tool,$(1),gcc) $(CC_FLAGS_$(1)) \
	$(foreach s,$(SYSROOT_$(1)),--sysroot=$s -isystem $s/usr/include -B$s/usr/lib64 -L$s/lib64 -L$s/usr/lib64))

# $(call need,PROGRAM,DEBIAN PACKAGE)
need = command -v $(1) >/dev/null || { echo "$@ needs $(1) on PATH; on Debian: apt-get install $(2)" >&2; exit 1; }

# $(call stage,NAME,VARIABLES) installs into $(STAGE)/NAME.
stage = umask 022 && $(MAKE) --no-print-directory -s install install-docs DESTDIR='$(STAGE)/$(1)' $(2)

# $(call release,ARCH,TARGETS) makes them in $(RELEASE)/ARCH, for the oldest glibc. With -z defs, a call to a function
# that this glibc lacks fails the link, and not the user's program.
release = $(MAKE) --no-print-directory BUILD=$(RELEASE)/$(1) VERSION='$(VERSION)' ARCH=$(1) GOARCH=$(1) \
	CC='$(call release_cc,$(1))' AR=$(call tool,$(1),ar) OBJCOPY=$(call tool,$(1),objcopy) LDFLAGS=-Wl,-z,defs \
	MANUAL_COMMAND=$(RELEASE)/$(HOST_ARCH)/bin/chubby $(2)

.PHONY: install-manual install-docs start-release tools-amd64 tools-arm64 check-glibc test-systemd test-glibc test-packages
.PHONY: dist dist-linux dist-deb dist-rpm dist-tarball dist-wheel dist-zip dist-wheel-windows

install: install-manual

install-manual: $(MANUAL_COMMAND)
	install -d '$(SHARE)/man/man1' '$(SHARE)/bash-completion/completions' '$(SHARE)/zsh/site-functions' '$(SHARE)/fish/vendor_completions.d'
	umask 022 && $< man '$(SHARE)/man/man1'
	umask 022 && $< completion bash >'$(SHARE)/bash-completion/completions/chubby'
	umask 022 && $< completion zsh >'$(SHARE)/zsh/site-functions/_chubby'
	umask 022 && $< completion fish >'$(SHARE)/fish/vendor_completions.d/chubby.fish'

install-docs: $(NOTICES)
	install -D -m 644 -t '$(SHARE)/doc/chubby' $(NOTICES) $(wildcard README.md)
	install -D -m 644 -t '$(SHARE)/doc/chubby/docs' docs/*.md docs/*.png
	install -D -m 644 -t '$(SHARE)/doc/chubby/docs/performance' docs/performance/*
	install -D -m 644 -t '$(SHARE)/doc/chubby/monitoring' monitoring/alerts.yml monitoring/dashboard.json

$(NOTICES): packaging/notices.sh $(GO_SOURCES)
	@mkdir -p $(@D)
	packaging/notices.sh >$@.new && mv $@.new $@

# The DLL also holds MinGW's start-up code.
$(WIN_NOTICES): $(NOTICES) $(MINGW_TERMS)
	@mkdir -p $(@D)
	printf '\n\n==== The MinGW-w64 runtime ====\n\n' | cat $(NOTICES) - '$(MINGW_TERMS)' >$@

$(NFPM):
	CGO_ENABLED=0 GOARCH= GOBIN='$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(SYSROOTS)-%/sysroot:
	@command -v micromamba >/dev/null || { echo "a release needs micromamba on PATH, to fetch glibc $(GLIBC)" >&2; exit 1; }
	rm -rf '$(SYSROOTS)-$(*D)' '$(SYSROOTS)-$(*D).new'
	micromamba create -q -y -p '$(SYSROOTS)-$(*D).new' --override-channels -c conda-forge sysroot_linux-$(*D)=$(GLIBC)
	mv '$(SYSROOTS)-$(*D).new' '$(SYSROOTS)-$(*D)'

tools-amd64: $(SYSROOT_amd64)
tools-arm64: $(SYSROOT_arm64)
tools-amd64 tools-arm64: tools-%:
	@$(call need,$(call tool,$*,gcc),gcc-$(subst _,-,$(MACHINE_$*))-linux-gnu)
	@$(call need,dpkg-deb,dpkg)
	@$(call need,$(PYTHON),python3)

# A release starts from an empty folder, so that every file has this VERSION.
start-release:
	rm -rf $(RELEASE)
	+$(call release,$(HOST_ARCH),$(RELEASE)/$(HOST_ARCH)/bin/chubby)

dist: tools-amd64 tools-arm64 start-release
	@$(call need,$(MINGW)gcc,gcc-mingw-w64-x86-64-win32)
	@$(call need,zip,zip)
	rm -rf dist && mkdir dist
	+$(call release,amd64,DIST=dist dist-linux dist-zip dist-wheel-windows)
	+$(call release,arm64,DIST=dist dist-linux)
	cd dist && sha256sum chubby* >SHA256SUMS && cat SHA256SUMS

dist-linux: dist-deb dist-rpm dist-tarball dist-wheel

# The symbols of a static library have no versions until it is linked, so a program that links it is checked.
check-glibc: all lib-static
	$(CC) -I$(C_DIR)/include -o $(C_OBJ)/static-election $(C_DIR)/examples/election.c $(BUILD)/lib/libchubby.a -pthread
	packaging/check-glibc.sh $(GLIBC) $(BUILD)/bin/chubby $(BUILD)/lib/libchubby.so.1 $(C_OBJ)/static-election

dist-deb: LAYOUT := LIBDIR=/usr/lib
dist-rpm: LAYOUT := LIBDIR=/usr/lib64
dist-deb dist-rpm: dist-%: check-glibc $(NOTICES) $(NFPM)
	+$(call stage,$*,PREFIX=/usr $(LAYOUT))
	gzip -9nf '$(STAGE)/$*'/usr/share/man/man1/*.1
	@mkdir -p $(DIST)
	STAGE='$(STAGE)/$*' PACKAGE_ARCH=$(ARCH) PACKAGE_VERSION=$(PACKAGE_VERSION) PACKAGE_GLIBC=$(GLIBC) \
		'$(NFPM)' package --config packaging/nfpm.yaml --packager $* --target $(DIST)
	$(if $(filter deb,$*),packaging/add-shlibs.sh $(DIST)/chubby_$(PACKAGE_VERSION)_$(ARCH).deb)

dist-tarball: check-glibc $(NOTICES)
	+$(call stage,tarball,PREFIX=/usr/local LIBDIR=/usr/local/lib)
	mv '$(STAGE)/tarball/usr/local' '$(STAGE)/$(LINUX_NAME)'
	@mkdir -p $(DIST)
	tar -czf $(DIST)/$(LINUX_NAME).tar.gz --owner=0 --group=0 --sort=name -C '$(STAGE)' $(LINUX_NAME)

dist-zip: $(BUILD)/windows/chubby.exe lib-windows $(WIN_NOTICES)
	install -D -t '$(STAGE)/$(WINDOWS_NAME)' $(BUILD)/windows/chubby.exe $(BUILD)/windows/chubby.dll $(WIN_NOTICES) $(wildcard README.md)
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/include' bindings/c/include/chubby.h
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/lib' $(BUILD)/windows/libchubby.dll.a $(BUILD)/windows/chubby.lib
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/docs' docs/*.md docs/*.png
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/docs/performance' docs/performance/*
	cd '$(STAGE)' && zip -qrX '$(abspath $(DIST))/$(WINDOWS_NAME).zip' $(WINDOWS_NAME)

dist-wheel dist-wheel-windows: WHEEL_DIR = $(DIST)

dist-wheel: check-glibc $(NOTICES)
	$(PY_PACK) --notices $(NOTICES) --library $(BUILD)/lib/libchubby.so --command $(BUILD)/bin/chubby \
		--platform manylinux_$(subst .,_,$(GLIBC))_$(MACHINE_$(ARCH))

dist-wheel-windows: $(BUILD)/windows/chubby.exe lib-windows $(WIN_NOTICES)
	$(PY_PACK) --notices $(WIN_NOTICES) --library $(WINDOWS_LIBRARY) --command $(WINDOWS_COMMAND) --platform win_amd64

test-systemd: tools-amd64 start-release
	@[ "$$(id -u)" = 0 ] || { echo "$@ needs root, to build the virtual machine's disk" >&2; exit 1; }
	@$(call need,debootstrap,debootstrap)
	@$(call need,qemu-system-x86_64,qemu-system-x86)
	@$(call need,mke2fs,e2fsprogs)
	+$(call release,amd64,DIST=$(RELEASE) dist-deb dist-rpm)
	tests/systemd/base.sh '$(CACHE)/debian-2'
	tests/systemd/run.sh '$(CACHE)/debian-2' $(RELEASE)/*.deb $(RELEASE)/*.rpm

PACKAGES_ENV = PACKAGES_DIR='$(abspath $(RELEASE))' DEBIAN='$(CACHE)/debian-11' PYTHONPATH=$(C_DIR)/tests:tests/packages \
	$(foreach arch,amd64 arm64,SYSROOT_$(arch)='$(SYSROOT_$(arch))' CC_$(arch)='$(call release_cc,$(arch))')

# The part of test-packages that is quick, and needs neither root nor a cross compiler.
test-glibc: tools-amd64 start-release
	+$(call release,amd64,DIST=$(RELEASE) dist-tarball)
	$(PACKAGES_ENV) $(PYTHON) -m unittest test_oldest_glibc.Amd64 test_oldest_glibc.Check

# The tests get namespaces of their own, so their mounts and processes end with them, and they reach only their own loopback.
test-packages: tools-amd64 tools-arm64 start-release
	@[ "$$(id -u) $(HOST_ARCH)" = '0 amd64' ] || { echo "$@ needs root on an amd64 host, to enter a Debian 11" >&2; exit 1; }
	@$(call need,debootstrap,debootstrap)
	@$(call need,rpm,rpm)
	@$(call need,ip,iproute2)
	+$(call release,amd64,DIST=$(RELEASE) dist-linux)
	+$(call release,arm64,DIST=$(RELEASE) dist-linux)
	tests/packages/root.sh amd64 '$(CACHE)/debian-11-amd64'
	tests/packages/root.sh arm64 '$(CACHE)/debian-11-arm64'
	$(PACKAGES_ENV) unshare --net --pid --kill-child --mount-proc \
		sh -c 'ip link set lo up && $(PYTHON) -m unittest discover -v -s tests/packages $(PACKAGES_TEST)'
