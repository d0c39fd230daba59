# Each target installs the Debian packages that it needs, if any are missing.

SWIFT_FILES := Package.swift Sources Tests $(wildcard .ci/*.swift)
# More flags for every build. Builds with the same flags share their products.
SWIFT_FLAGS ?=

# A proxy named in the environment must not come between a client and the servers that are started here.
export no_proxy := 127.0.0.1,localhost,$(or $(no_proxy),$(NO_PROXY))

# Swift Testing would start all the tests at once, and those that compute would starve those that have timeouts.
export SWT_EXPERIMENTAL_MAXIMUM_PARALLELIZATION_WIDTH ?= 8

.PHONY: demo webhooks build test docs sanitize soak fuzz autobahn http3 bench allocations lint format

# Runs the demo against a local server, or with URL=... fetches that.
demo:
	@.ci/install build
	swift run $(SWIFT_FLAGS) Demo $(if $(value URL),"$$DEMO_URL")

# Passed through the environment, unexpanded, so that neither make nor the shell reads anything into it.
unexport URL
demo: export DEMO_URL := $(value URL)

# Starts a throw-away database and three webhook workers, kills one, and checks that every event arrives.
webhooks:
	@.ci/install bench
	swift run $(SWIFT_FLAGS) Webhooks

# Builds everything, tests included.
build:
	@.ci/install all
	swift build $(SWIFT_FLAGS) --build-tests

# Runs every test, or with ONLY=pattern those that match. None is skipped for want of a server.
test:
	@.ci/install test
	MALIBU_REQUIRE_PEERS=1 swift test $(SWIFT_FLAGS) $(if $(ONLY),--filter '$(ONLY)')

# Builds the API reference with DocC.
docs:
	@.ci/install all
	swift build $(SWIFT_FLAGS) --target MalibuTesting
	swift build $(SWIFT_FLAGS) --target MalibuPostgres
	.ci/docs

# Runs the tests under Thread Sanitizer and Address Sanitizer, or with ONLY=pattern those that match.
sanitize:
	TSAN_OPTIONS="halt_on_error=1 suppressions=$(CURDIR)/.ci/tsan.supp" \
	  $(MAKE) test SWIFT_FLAGS="--sanitize thread --scratch-path .build/thread"
	ASAN_OPTIONS=detect_leaks=0 $(MAKE) test SWIFT_FLAGS="--sanitize address --scratch-path .build/address"

# Sends a million requests at a bad server, kills 1,000 writers and cuts the power 1,000 times. SEED=n picks other moments.
# It also uploads 1 GiB through cuts and kills, and puts four workers on PostgreSQL through 200 faults.
# The seeded histories run alone, since they keep every core busy.
soak:
	@.ci/install build
	swift run $(SWIFT_FLAGS) --configuration release Soak $(or $(COUNT),1000000)
	MALIBU_KILLS=1000 MALIBU_POWER_CUTS=1000 MALIBU_SEED=$(or $(SEED),1) MALIBU_UPLOAD_MIB=1024 \
	  MALIBU_FLEET_FAULTS=200 $(MAKE) test ONLY='CrashTests|FleetSoakTests|PowerLossTests|TusPeerTests'
	MALIBU_HISTORIES=10000 $(MAKE) test ONLY=RuleHistoryTests

# Runs each parser, or with ONLY=name that one, under libFuzzer for TIME seconds. Findings go in .build/fuzz.
# Swift's own crash handler would end the process before libFuzzer has saved one.
fuzz: FUZZ := .build/fuzz/debug/Fuzz
fuzz:
	@.ci/install all
	swift build --product Fuzz --scratch-path .build/fuzz -Xswiftc -sanitize=fuzzer \
	  -Xlinker --export-dynamic
	set -e; for check in $(or $(ONLY),$$($(FUZZ))); do \
	  echo "Fuzzing $$check"; mkdir -p .build/fuzz/corpus/$$check; \
	  SWIFT_BACKTRACE=enable=no $(FUZZ) $$check .build/fuzz/corpus/$$check -max_total_time=$(or $(TIME),20) -max_len=1024 -timeout=10 \
	    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=.build/fuzz/$$check-; \
	done

# Runs the Autobahn suite's WebSocket cases, or with ONLY='6.* 7.1.1' those. Reports go in .build/autobahn/reports.
autobahn: .build/autobahn/python/bin/wstest
	@.ci/install build
	set -f; swift run $(SWIFT_FLAGS) --configuration release Autobahn \
	  .build/autobahn/python/bin/python .build/autobahn/reports $(or $(ONLY),*)

# The suite needs Python 2.7, which Debian no longer has.
.build/autobahn/python/bin/wstest:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Python 2.7." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/.build/autobahn/python" --override-channels \
	  --channel conda-forge python=2.7 pip
	.build/autobahn/python/bin/python -m pip install --quiet autobahntestsuite==25.10.1

# Runs the HTTP/3 tests against caddy and aioquic, with the libcurl of Debian 12's backports. All stay in .build.
http3: HTTP3 := $(CURDIR)/.build/http3
http3: .build/http3/lib/libcurl.so
	MALIBU_HTTP3="$(HTTP3)" $(MAKE) test ONLY='$(or $(ONLY),HTTP3Tests)' \
	  SWIFT_FLAGS="$(SWIFT_FLAGS) -Xlinker -L$(HTTP3)/lib -Xlinker -rpath=$(HTTP3)/lib -Xlinker --disable-new-dtags"

.build/http3/lib/libcurl.so:
	@.ci/install test
	.ci/install-http3 .build/http3

# Runs every benchmark suite, or with ONLY=name that one.
bench:
	@.ci/install bench
	swift run $(SWIFT_FLAGS) --configuration release Benchmarks $(ONLY)

# Fails if a GET, a signed POST, a cache hit or a promise link makes more allocations than its limit.
allocations:
	@.ci/install bench
	swift run $(SWIFT_FLAGS) --configuration release Benchmarks --check-allocations

lint:
	swift format lint --strict --parallel --recursive $(SWIFT_FILES)
	@if grep -rnE '\<(NS)?UUID(\.init)?\(\)' Sources/Malibu* | grep -vE '^[^:]*:[0-9]+: *//'; then \
	  echo "Use UUID.random(): UUID() repeats itself while no descriptor is free." >&2; exit 1; fi

format:
	swift format --in-place --parallel --recursive $(SWIFT_FILES)
