# `chubby dns`, asked by dig, nginx and HAProxy. Included by the top Makefile, after the cookbook, whose nginx it uses.

DNS_PROGRAMS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/chubby/haproxy
DNS_HAPROXY  ?= $(DNS_PROGRAMS)/usr/sbin/haproxy
DNS_NGINX    ?= $(COOKBOOK_PROGRAMS)/sbin/nginx

.PHONY: dns-programs test-dns

# Debian's HAProxy is only unpacked, since installing it would start a service. .ci/run names the libraries that it needs.
dns-programs: cookbook-programs
	test -e '$(DNS_HAPROXY)' || { mkdir -p '$(DNS_PROGRAMS)' && cd '$(DNS_PROGRAMS)' && rm -f haproxy_*.deb && \
		apt-get download -qq haproxy && dpkg -x haproxy_*.deb .; }

test-dns: $(BUILD)/bin/chubby
	@$(call need,dig,bind9-dnsutils)
	@test -e '$(DNS_HAPROXY)' -a -e '$(DNS_NGINX)' || { echo "$@ needs nginx and HAProxy: make dns-programs" >&2; exit 1; }
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -count=1 -tags resolvers ./tests/dns -run 'Dig|FindsItsServers' \
		-nginx='$(DNS_NGINX)' -haproxy='$(DNS_HAPROXY)' $(DNS)
