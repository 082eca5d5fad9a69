version: "2"
run:
  tests: true
  build-tags: [integration]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    # Data flows one way: each folder may import only those named here.
    depguard:
      rules:
        proto:
          files: ["${base-path}/proto/**"]
          list-mode: lax
          allow: [millisight/proto]
          deny: &ours
            - pkg: millisight/
              desc: see the import table in docs/architecture.md
        agent:
          files: ["${base-path}/agent/**"]
          list-mode: lax
          allow: [millisight/proto, millisight/agent]
          deny: *ours
        perfdb:
          files: ["${base-path}/perfdb/**"]
          list-mode: lax
          allow: [millisight/proto, millisight/perfdb]
          deny: *ours
        perfml:
          files: ["${base-path}/perfml/**"]
          list-mode: lax
          allow: [millisight/proto, millisight/perfml]
          deny: *ours
        collector:
          files: ["${base-path}/collector/**"]
          list-mode: lax
          allow: [millisight/proto, millisight/perfdb, millisight/perfml, millisight/collector]
          deny: *ours
        runner:
          files: ["${base-path}/runner/**"]
          list-mode: lax
          deny:
            - pkg: millisight/cmd
              desc: see the import table in docs/architecture.md
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [millisight]
