BUILD   := build
PREFIX  ?= /usr/local
DESTDIR ?=
PACKAGES ?= ./...
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v*' --dirty 2>/dev/null)),0.0.0-g$(or $(shell git rev-parse --short HEAD 2>/dev/null),0))

GO_SOURCES := go.mod go.sum $(wildcard gateway/http/*.json gateway/ui/page/*) $(shell find . -name '*.go' -not -name '*_test.go' -not -path './bench/*' -not -path './tests/*' -not -path './tools/*' -not -path './$(BUILD)/*')
GO_LDFLAGS := -s -w -X main.version=$(VERSION)

.PHONY: all generate check-generated demo test test-go test-race test-installed test-hosts test-soak lint lint-go install install-bin cross clean
all: $(BUILD)/bin/chubby lib

include bindings/c/rules.mk
include bindings/python/rules.mk
include tests/faults/rules.mk
include tests/upgrade/rules.mk
include tests/cookbook/rules.mk
include tests/gateways/rules.mk
include tests/dns/rules.mk
include bench/rules.mk
include packaging/rules.mk
include monitoring/rules.mk
include tests/windows/rules.mk

# The tag and the linker's flag let `chubby lock` see which signals its caller ignored; see docs/internals.md.
$(BUILD)/bin/chubby: $(GO_SOURCES)
	CGO_ENABLED=0 go build -trimpath -tags linkname -ldflags '$(GO_LDFLAGS) -checklinkname=0' -o $@ ./cmd/chubby

$(BUILD)/windows/chubby.exe: $(GO_SOURCES)
	CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go build -trimpath -ldflags '$(GO_LDFLAGS)' -o $@ ./cmd/chubby

cross: $(BUILD)/windows/chubby.exe

# The generated files are committed, so only someone who changes their sources needs this.
generate:
	go generate ./internal/wire
	go run ./tools/calls

GENERATED = $$(grep -rlE -m 1 '^(//|/\*|\#) Code generated .* DO NOT EDIT' bindings cabi internal/wire)

# Fails if `make generate` changes a file, and names it.
check-generated:
	@mkdir -p $(BUILD)
	sha256sum $(GENERATED) | sort >$(BUILD)/generated.sums
	+$(MAKE) --no-print-directory generate
	@sha256sum $(GENERATED) | sort | diff $(BUILD)/generated.sums - || { echo "these files were out of date; commit what make generate has written" >&2; exit 1; }

demo: all examples-c
	@python3 demo/demo.py

test: test-go test-c test-python

test-go: all examples-c
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -count=1 $(PACKAGES)

# The same tests under the race detector. For the suites in RACE_DAEMONS, tests/cell builds the command with it too. That is
# several times slower, so by default it is only those that make every kind of call. The machine, which has goroutines in
# one test alone, and the simulation would take minutes, and run only in part.
# Packages with tests on virtual time get one processor; docs/testing.md says why.
RACE_DAEMONS ?= access|cell|files|lasting|locks
RACE_TEST := go test -race -count=1 -timeout=20m
RACE_WHOLE := go list -f '{{.ImportPath}} {{.TestImports}} {{.XTestImports}}' ./... | grep -vE '^chubby/(internal/state|tests/faults/sim|tests/($(RACE_DAEMONS))) '
test-race: all examples-c
	$(RACE_TEST) -cpu=1 $$($(RACE_WHOLE) | grep testing/synctest | cut -d' ' -f1)
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' $(RACE_TEST) $$($(RACE_WHOLE) | grep -v testing/synctest | cut -d' ' -f1)
	CHUBBY_BINARY= $(RACE_TEST) $$(go list ./tests/... | grep -xE 'chubby/tests/($(RACE_DAEMONS))')
	$(RACE_TEST) ./internal/state -run TestSnapshotIsWrittenWhileCommandsApply
	$(RACE_TEST) -cpu=1 ./tests/faults/sim -schedules=8

# The election example outside the checkout: against the installed library, a wheel and a git URL.
test-installed: test-c-installed test-python-installed

# Three hosts in network namespaces. It needs root and iproute2.
test-hosts: all $(NOTICES)
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -count=1 -tags netns -run 'ThreeHosts|StatefulSet' ./tests/operations

# Thirty minutes of churn, and five with every core busy.
test-soak:
	go test -count=1 -timeout=0 -v -tags soak ./tests/soak $(SOAK)

lint: lint-go lint-bench lint-c lint-python

lint-go:
	cd tools/protobuf && golangci-lint run ./...
	golangci-lint run --build-tags cookbook,linkname,netns,programs,faults,resolvers,soak,upgrade,wine ./...
	golangci-lint run --build-tags race ./tests/cell
	GOOS=windows CGO_ENABLED=0 go vet -trimpath ./cmd/... ./daemon/... ./client/... ./internal/... ./raftstore/... ./membership/... ./installer/... ./gateway/...

install: install-bin install-c

install-bin: $(BUILD)/bin/chubby
	install -D -m 755 $< '$(DESTDIR)$(PREFIX)/bin/chubby'

clean:
	rm -rf $(BUILD) dist
