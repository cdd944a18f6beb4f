version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [mongos]
    # The layers of docs/architecture.md. Each may import, of this module, only what it lists.
    depguard:
      rules:
        leaves:
          files: ["${config-path}/internal/**", "${config-path}/decode/wire/**", "${config-path}/selection/**", "!$test"]
          list-mode: lax
          deny: &module [{pkg: github.com/mongosleuth/mongosleuth, desc: see the layers in docs/architecture.md}]
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
        capture:
          files: ["${config-path}/capture/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/capture
        decode:
          files: ["${config-path}/decode/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/capture
            - github.com/mongosleuth/mongosleuth/decode
        history:
          files: ["${config-path}/history/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
        server:
          files: ["${config-path}/server/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/server
        replay:
          files: ["${config-path}/replay/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/history
            - github.com/mongosleuth/mongosleuth/server
            - github.com/mongosleuth/mongosleuth/replay
        order:
          files: ["${config-path}/replay/internal/order/**", "${config-path}/replay/outcome/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/history
            - github.com/mongosleuth/mongosleuth/replay/outcome
            - github.com/mongosleuth/mongosleuth/replay/settings
        analyze:
          files: ["${config-path}/analyze/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/history
            - github.com/mongosleuth/mongosleuth/selection
            - github.com/mongosleuth/mongosleuth/server
            - github.com/mongosleuth/mongosleuth/replay/outcome
            - github.com/mongosleuth/mongosleuth/analyze
        rules:
          files: ["${config-path}/analyze/internal/rules/*/**", "${config-path}/analyze/internal/facts/**", "!$test"]
          deny: [{pkg: github.com/mongosleuth/mongosleuth/analyze/internal/rules, desc: what rules share is a fact}]
        feed:
          files: ["${config-path}/feed/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode
            - github.com/mongosleuth/mongosleuth/history
            - github.com/mongosleuth/mongosleuth/selection
            - github.com/mongosleuth/mongosleuth/server
            - github.com/mongosleuth/mongosleuth/replay
            - github.com/mongosleuth/mongosleuth/analyze
        render:
          files: ["${config-path}/render/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/mongosleuth/mongosleuth/internal
            - github.com/mongosleuth/mongosleuth/decode/wire
            - github.com/mongosleuth/mongosleuth/analyze
            - github.com/mongosleuth/mongosleuth/server/rehearsal
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
