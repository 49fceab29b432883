version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - contextcheck
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        helm:
          files: ["!**/internal/release/**"]
          deny:
            - {pkg: helm.sh/helm, desc: only internal/release imports Helm's SDK}
        logins:
          list-mode: lax
          allow: [golang.org/x/oauth2/google/externalaccount]
          deny:
            - {pkg: github.com/aws/aws-sdk-go-v2/config, desc: a default credential chain asks a metadata service}
            - {pkg: golang.org/x/oauth2/google, desc: a default credential chain asks a metadata service}
        pure:
          files: ["**/internal/shared/**", "**/internal/order/**", "**/internal/settings/**", "**/internal/plan/**", "**/internal/readiness/**", "**/internal/report/**", "**/internal/manifest/**", "**/internal/lists/**", "**/internal/errtext/**", "**/internal/state/**", "**/internal/outcome/**"]
          list-mode: lax
          allow: [k8s.io/client-go/util/jsonpath]
          deny:
            - {pkg: k8s.io/client-go, desc: this package decides and does no I/O}
            - {pkg: github.com/progressive-helm/progressive-helm/internal/cluster, desc: this package decides and does no I/O}
        preflight:
          files: ["**/internal/preflight/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/progressive-helm/progressive-helm/internal/store, desc: preflight may not write}
    errcheck:
      # It returns its receiver, for chaining.
      exclude-functions: ["(*github.com/progressive-helm/progressive-helm/internal/report.Cause).Try"]
    forbidigo:
      forbid:
        - {pattern: '\.Skip(f|Now)?$', pkg: '^testing$', msg: 'no test skips: one that cannot run must fail'}
        - {pattern: '^os\.Exit$', msg: 'only main exits: return an error, so that the lock is released'}
        - {pattern: '^k?log\.(Logger\.)?(Fatal|Exit)', msg: 'only main exits: return an error, so that the lock is released'}
      analyze-types: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # func main is in a main.go, and TestMain in a main_test.go.
      - {linters: [forbidigo], path: '^(cmd/[^/]+|e2e/[^/]+)/main\.go$|(^|/)main_test\.go$', text: only main exits}
      # A scenario is written in the words of its harness.
      - {path: _scenario_test\.go, text: should not use dot imports}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/progressive-helm/progressive-helm]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
