# The benchmarks. docs/performance.md describes them; BENCH_ARGS=--help lists the options.

BENCH_PEER := tests/bench/peer/node_modules/.package-lock.json

bench: deps-run
	@+$(SUBMAKE) $(BUILD)/pgbq $(BENCH_PEER)
	PYTHONPATH=tests PGBQ=$(abspath $(BUILD)/pgbq) $(PYTHON) -m bench $(BENCH_ARGS)

$(BENCH_PEER): tests/bench/peer/package-lock.json
	npm ci --prefix tests/bench/peer

.PHONY: bench
