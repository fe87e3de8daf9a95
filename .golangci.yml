version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # These record the failure that they return.
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).fail
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).blame
        - (*github.com/driftline-dpl/driftline/internal/supervisor.supervisor).failForLateness
    # The order of the table in docs/architecture.md is checked from that page, by internal/doctest.
    depguard:
      rules:
        framework:
          files: ["$all", "!${config-path}/cmd/**", "!${config-path}/devices/**", "!$test"]
          deny:
            - pkg: github.com/driftline-dpl/driftline/devices
              desc: the framework knows no detector
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
