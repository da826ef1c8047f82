# The cookbook's recipes, against the real programs. Included by the top Makefile.

COOKBOOK_PACKAGES := redis-server=8.8.0 nginx=1.31.1 gunicorn=25.3.0 gevent=26.4.0 python=3.11
COOKBOOK_PROGRAMS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/chubby/cookbook-$(firstword $(shell echo '$(COOKBOOK_PACKAGES)' | cksum))

.PHONY: cookbook-programs test-cookbook

# From conda-forge, whose packages start no service, into a folder of this user's.
cookbook-programs:
	test -e '$(COOKBOOK_PROGRAMS)/bin/gunicorn' || micromamba create -q -y -p '$(COOKBOOK_PROGRAMS)' -c conda-forge $(COOKBOOK_PACKAGES)

test-cookbook: all
	@$(call need,git,git)
	@$(call need,curl,curl)
	@test -e '$(COOKBOOK_PROGRAMS)/bin/gunicorn' || { echo "$@ needs Redis, nginx and gunicorn: make cookbook-programs" >&2; exit 1; }
	CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -count=1 -tags cookbook ./tests/cookbook -programs='$(COOKBOOK_PROGRAMS)' $(COOKBOOK)
