# The HTTP gateway and the page, against real programs. Included by the top Makefile.

.PHONY: test-http-callers test-browser bench-browser

GATEWAY_TEST = CHUBBY_BINARY='$(abspath $(BUILD))/bin/chubby' go test -count=1 -tags programs ./tests/gateways

test-http-callers: all
	@$(call need,curl,curl)
	@$(call need,node,nodejs)
	$(GATEWAY_TEST) -run '^TestCaller'

# BROWSER_TEST='-screenshots /tmp/shots' keeps a picture of each view.
test-browser: $(BUILD)/bin/chubby
	@$(call need,chromium,chromium)
	$(GATEWAY_TEST) -run '^TestBrowser' $(BROWSER_TEST)

bench-browser: $(BUILD)/bin/chubby
	@$(call need,chromium,chromium)
	$(GATEWAY_TEST) -run '^$$' -bench . -benchtime 1x $(BROWSER_TEST)
