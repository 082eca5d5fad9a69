LINTER_VERSION := v2.15.0
LINTER := .tools/golangci-lint-$(LINTER_VERSION)
BPF_PACKAGES := clang-14 llvm-14 libbpf-dev
LAB_PACKAGES := nginx-light mariadb-server libmariadb-java tomcat10-common libtomcat10-java \
	default-jre-headless postgresql redis-server wrk nftables iproute2 util-linux
LAB := MILLISIGHT_BIN=$(CURDIR)/bin/millisight go test -tags integration -count 1

.PHONY: build demo test test-unit test-lab bench lint bpf check-bpf clean

build: ## bin/millisight and bin/millisight-agent
	@# DuckDB is C++, and a C compiler does not always come with its library.
	@$(CC) -print-file-name=libstdc++.so | grep -q / || .ci/install g++
	go build -o bin/ ./cmd/millisight
	CGO_ENABLED=0 go build -o bin/ ./cmd/millisight-agent

demo: build ## record and diagnose the built-in service
	bin/millisight demo

test: test-unit test-lab

test-unit: build
	go test $$(go list ./... | grep -v /runner/)
	@# These inject faults, which would disturb one another.
	go test -p 1 ./runner/...

# The lab measures time, so nothing else runs beside it.
test-lab: build test-unit
	@.ci/install $(LAB_PACKAGES)
	$(LAB) -timeout 15m -v ./runner/lab

bench: build ## each figure in docs/performance.md, beside its target
	@.ci/install $(LAB_PACKAGES) collectl time
	$(LAB) -p 1 -timeout 40m -run '^$$' -bench . -benchtime 1x ./collector ./runner/lab

lint: $(LINTER)
	go vet -tags integration ./...
	$(LINTER) run ./...

$(LINTER):
	GOBIN=$(CURDIR)/.tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv .tools/golangci-lint $@

bpf: ## rebuild the committed BPF object from agent/kernel/bpf
	@.ci/install $(BPF_PACKAGES)
	go generate ./agent/kernel

check-bpf: bpf
	@git diff --exit-code --stat -- 'agent/kernel/probes_bpfel.*' || \
		{ echo 'The committed BPF object does not match its source: commit the result of make bpf.' >&2; exit 1; }

clean:
	rm -rf bin .tools
