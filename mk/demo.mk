demo: deps-run
	@+$(SUBMAKE) $(BUILD)/pgbq
	@PYTHONPATH=tests PGBQ=$(abspath $(BUILD)/pgbq) $(PYTHON) demo/demo.py

.PHONY: demo
