# The test of the alert rules and the dashboard's queries. Included by the top Makefile.

.PHONY: test-alerts
test-alerts:
	@$(call need,promtool,prometheus)
	promtool test rules monitoring/alerts_test.yml
	@mkdir -p $(BUILD)
	python3 monitoring/queries.py monitoring/dashboard.json >$(BUILD)/dashboard-queries.yml
	promtool check rules monitoring/alerts.yml $(BUILD)/dashboard-queries.yml
