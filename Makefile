# Each target installs the Debian packages that it needs, if any are missing.

SWIFT_FILES := Package.swift Sources Tests $(wildcard .ci/*.swift)
# More flags for every build. Builds with the same flags share their products.
SWIFT_FLAGS ?=

# A proxy named in the environment must not come between a client and the servers that are started here.
export no_proxy := 127.0.0.1,localhost,$(or $(no_proxy),$(NO_PROXY))

.PHONY: demo build test soak bench lint format

# Runs the demo against a local server, or with URL=... fetches that.
demo:
	@.ci/install build
	swift run $(SWIFT_FLAGS) Demo $(if $(value URL),"$$DEMO_URL")

# Passed through the environment, unexpanded, so that neither make nor the shell reads anything into it.
unexport URL
demo: export DEMO_URL := $(value URL)

# Builds everything, tests included.
build:
	@.ci/install build
	swift build $(SWIFT_FLAGS) --build-tests

# Runs every test, or with ONLY=pattern those that match. None is skipped for want of a server.
test:
	@.ci/install test
	MALIBU_REQUIRE_PEERS=1 swift test $(SWIFT_FLAGS) $(if $(ONLY),--filter '$(ONLY)')

# Runs the long form of the crash test. SEED=n picks other moments for the kills.
soak:
	MALIBU_KILLS=1000 MALIBU_SEED=$(or $(SEED),1) $(MAKE) test ONLY=CrashTests

# Runs every benchmark suite, or with ONLY=name that one.
bench:
	@.ci/install bench
	swift run $(SWIFT_FLAGS) --configuration release Benchmarks $(ONLY)

lint:
	swift format lint --strict --parallel --recursive $(SWIFT_FILES)

format:
	swift format --in-place --parallel --recursive $(SWIFT_FILES)
