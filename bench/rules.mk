# The benchmark. Included by the top Makefile. `build/bench/bench -help` lists what BENCH may hold.

BENCH ?=
BENCH_ETCD := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/chubby/etcd-3.7.4
BENCH_CONSUL := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/chubby/consul-1.7.3
BENCH_CFLAGS := -O2 -Wall -Wextra
BENCH_ZOOKEEPER := $(wildcard /usr/include/zookeeper/zookeeper.h)

.PHONY: bench bench-bystander bench-build bench-rivals bench-consul test-bench lint-bench

bench: bench-build
	$(BUILD)/bench/bench $(BENCH)

# What careless neighbours cost another client. Run it as root.
bench-bystander: all
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -run '^$$' -bench . -benchtime 1x -timeout 0 ./tests/crowds $(BENCH)

bench-build: all $(BUILD)/bench/chubby-c $(if $(BENCH_ZOOKEEPER),$(BUILD)/bench/zookeeper-c)
	CGO_ENABLED=0 go build -C bench -trimpath -o '$(abspath $(BUILD))/bench/bench' .

$(BUILD)/bench/chubby-c: bench/workers/chubby.c bench/workers/client.h bench/workers/timing.h bindings/c/include/chubby.h | lib
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -Ibindings/c/include -o $@ $< -L$(BUILD)/lib -lchubby -Wl,-rpath,'$$ORIGIN/../lib'

$(BUILD)/bench/zookeeper-c: bench/workers/zookeeper.c bench/workers/timing.h
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $< -lzookeeper_mt

# Builds etcd once for this user, which takes some minutes, and names ZooKeeper's packages.
bench-rivals: $(BENCH_ETCD)
	@test -f /usr/share/java/zookeeper.jar -a -n '$(BENCH_ZOOKEEPER)' && /usr/bin/python3 -c 'import kazoo' || \
		{ echo "$@ needs: apt-get install zookeeper python3-kazoo libzookeeper-mt-dev" >&2; exit 1; }

# The rival of the dns suite, from conda-forge.
bench-consul:
	test -e '$(BENCH_CONSUL)/bin/consul' || micromamba create -q -y -p '$(BENCH_CONSUL)' -c conda-forge consul=1.7.3

$(BENCH_ETCD):
	CGO_ENABLED=0 go build -C bench/etcd -o '$@' .

# Every case that is quick, for a moment each: the benchmark checks its own results.
test-bench: bench-build
	go test -C bench ./...
	$(BUILD)/bench/bench -suites compare,http,wide -systems chubby -rounds 1 -seconds 0.05 -warm 0 \
		-cases '1 client|16 clients|killed|100 bytes.*relayed|^Client: [^,]*, relayed' -out $(BUILD)/bench/test
	$(BUILD)/bench/bench -suites crowd -systems chubby -sizes 40 -rounds 1 -seconds 0.05 -warm 0 \
		-cases 'network: (change|master killed)|agents: (change|master.s)' -out $(BUILD)/bench/test-crowd
	$(BUILD)/bench/bench -suites dns -systems chubby -rounds 1 -seconds 0.05 -cases 'queries|among 10, |holder' -out $(BUILD)/bench/test-dns

lint-bench:
	cd bench && golangci-lint run ./...
