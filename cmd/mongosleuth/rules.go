package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/render"
)

func newRulesCommand() *cobra.Command {
	var (
		settings ruleFlags
		to       outputFlags
	)
	cmd := &cobra.Command{
		Use:   "rules [RULE]",
		Short: "Say what each rule detects, its thresholds and the usual fix",
		Long: `List the rules, or describe one. With --config or the flags that change rules,
it shows the values that an analysis would use, and so checks them.`,
		Example: `  mongosleuth rules
  mongosleuth rules reconnect-churn
  mongosleuth rules --config mongosleuth.toml --format json`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: ruleNames(),
		RunE: func(cmd *cobra.Command, names []string) error {
			config, err := settings.config()
			if err := cmp.Or(err, analyze.CheckRuleNames(names), to.prepare(cmd)); err != nil {
				return err
			}
			rules := analyze.Rules(config)
			if len(names) == 0 {
				return output.Render(&to.Result, rules)
			}
			return output.Render(&to.Result, rules[slices.Index(ruleNames(), names[0])])
		},
	}
	settings.register(cmd)
	to.register(cmd, render.Table, render.JSON)
	for _, noValues := range []string{"redact", "show-values"} {
		_ = cmd.Flags().MarkHidden(noValues)
	}
	return cmd
}

func ruleNames() []string {
	var names []string
	for _, rule := range analyze.Rules(analyze.Config{}) {
		names = append(names, rule.Name)
	}
	return names
}
