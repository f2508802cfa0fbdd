EXAMPLES := $(or $(CARGO_TARGET_DIR),target)/debug/examples

.PHONY: help demo lab lab-down test test-capo test-install bench lint manifests debug release

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

demo: release ## Load an image into a real Glance on loopback, then clean up
	tests/lab/demo

lab: release ## The same, but leave everything running
	tests/lab/demo --keep

lab-down: ## Stop what `make lab` left running
	tests/lab/demo --down

test: debug ## Unit, property and end-to-end tests, against real servers
	RUST_TEST_THREADS=$${RUST_TEST_THREADS:-4} tests/lab/lab run cargo test --locked --workspace

test-capo: debug ## Resolve images with CAPO's own code (needs Go)
	tests/capo/run

test-install: ## Package, install and run the binary outside the checkout
	tests/install/run

bench: ## Time loads against the baseline; ARGS=--help lists the parts
	tests/bench/run $(ARGS)

lint: debug ## Linters, and a check that generated files are current and agree
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	tools=$$(.ci/tools) && PATH="$$tools:$$PATH" $(EXAMPLES)/manifests check
	.ci/lint

manifests: debug ## Regenerate config/ and docs/reference.md
	$(EXAMPLES)/manifests write

# These flags select the same features as `cargo test --workspace`, so no dependency compiles twice.
debug:
	cargo build --locked --workspace --bins --examples

release:
	cargo build --locked --release -p osimage
