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
ARCH          = $(shell go env GOARCH)
LINUX_NAME    = chubby-$(VERSION)-linux-$(ARCH)
WINDOWS_NAME  = chubby-$(VERSION)-windows-amd64

# $(call need,PROGRAM,DEBIAN PACKAGE)
need = command -v $(1) >/dev/null || { echo "$@ needs $(1) on PATH; on Debian: apt-get install $(2)" >&2; exit 1; }

# $(call stage,NAME,VARIABLES) installs into $(STAGE)/NAME.
stage = umask 022 && $(MAKE) --no-print-directory -s install install-docs DESTDIR='$(STAGE)/$(1)' $(2)

# $(call release,TARGETS) builds from an empty folder, so that every file has this VERSION.
release = rm -rf $(BUILD)/release && $(MAKE) --no-print-directory BUILD=$(BUILD)/release VERSION='$(VERSION)' $(1)

.PHONY: install-manual install-docs dist dist-deb dist-rpm dist-tarball dist-zip dist-wheels test-systemd

install: install-manual

install-manual: $(BUILD)/bin/chubby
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
	CGO_ENABLED=0 GOBIN='$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

dist:
	@$(call need,$(MINGW)gcc,gcc-mingw-w64-x86-64-win32)
	@$(call need,zip,zip)
	@$(call need,$(PYTHON),python3)
	rm -rf dist && mkdir dist
	+$(call release,DIST=dist WHEEL_DIR=dist dist-deb dist-rpm dist-tarball dist-zip dist-wheels)
	cd dist && sha256sum chubby* >SHA256SUMS && cat SHA256SUMS

dist-deb: LAYOUT := LIBDIR=/usr/lib
dist-rpm: LAYOUT := LIBDIR=/usr/lib64
dist-deb dist-rpm: dist-%: all lib-static $(NOTICES) $(NFPM)
	+$(call stage,$*,PREFIX=/usr $(LAYOUT))
	gzip -9nf '$(STAGE)/$*'/usr/share/man/man1/*.1
	@mkdir -p $(DIST)
	STAGE='$(STAGE)/$*' PACKAGE_ARCH=$(ARCH) PACKAGE_VERSION="$$(packaging/version.sh '$(VERSION)')" \
		PACKAGE_GLIBC="$$(grep -aoP 'GLIBC_\K2\.\d+' $(BUILD)/lib/libchubby.so.1 | sort -V | tail -n 1)" \
		'$(NFPM)' package --config packaging/nfpm.yaml --packager $* --target $(DIST)

dist-tarball: all lib-static $(NOTICES)
	+$(call stage,tarball,PREFIX=/usr/local LIBDIR=/usr/local/lib)
	mv '$(STAGE)/tarball/usr/local' '$(STAGE)/$(LINUX_NAME)'
	tar -czf $(DIST)/$(LINUX_NAME).tar.gz --owner=0 --group=0 --sort=name -C '$(STAGE)' $(LINUX_NAME)

dist-zip: $(BUILD)/windows/chubby.exe lib-windows $(WIN_NOTICES)
	install -D -t '$(STAGE)/$(WINDOWS_NAME)' $(BUILD)/windows/chubby.exe $(BUILD)/windows/chubby.dll $(WIN_NOTICES) $(wildcard README.md)
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/include' bindings/c/include/chubby.h
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/lib' $(BUILD)/windows/libchubby.dll.a $(BUILD)/windows/chubby.lib
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/docs' docs/*.md docs/*.png
	install -D -m 644 -t '$(STAGE)/$(WINDOWS_NAME)/docs/performance' docs/performance/*
	cd '$(STAGE)' && zip -qrX '$(abspath $(DIST))/$(WINDOWS_NAME).zip' $(WINDOWS_NAME)

dist-wheels: all $(BUILD)/windows/chubby.exe lib-windows $(WIN_NOTICES)
	$(PY_PACK) --notices $(NOTICES) --library $(BUILD)/lib/libchubby.so --command $(BUILD)/bin/chubby
	$(PY_PACK) --notices $(WIN_NOTICES) --library $(WINDOWS_LIBRARY) --command $(WINDOWS_COMMAND) --platform win_amd64

test-systemd:
	@[ "$$(id -u)" = 0 ] || { echo "$@ needs root, to build the virtual machine's disk" >&2; exit 1; }
	@$(call need,debootstrap,debootstrap)
	@$(call need,qemu-system-x86_64,qemu-system-x86)
	@$(call need,mke2fs,e2fsprogs)
	+$(call release,DIST=$(BUILD)/release dist-deb dist-rpm)
	tests/systemd/base.sh '$(CACHE)/debian-2'
	tests/systemd/run.sh '$(CACHE)/debian-2' $(BUILD)/release/*.deb $(BUILD)/release/*.rpm
