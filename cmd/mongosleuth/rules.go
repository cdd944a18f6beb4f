package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/render"
)

func newRulesCommand() *cobra.Command {
	var (
		settings ruleFlags
		output   outputFlags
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
			if err != nil {
				return err
			}
			if err := analyze.CheckRuleNames(names); err != nil {
				return err
			}
			if err := output.check(); err != nil {
				return err
			}
			rules := analyze.Rules(config)
			if len(names) == 0 {
				return writeResult(cmd, &output, rules, render.Rules)
			}
			return writeResult(cmd, &output, rules[slices.Index(ruleNames(), names[0])], render.Rule)
		},
	}
	settings.register(cmd)
	output.register(cmd, render.Table, render.JSON)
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

// ruleFlags choose and adjust the rules, for every command that runs them.
type ruleFlags struct {
	path                      string
	only, disable, thresholds []string
}

func (r *ruleFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.path, "config", "", "TOML `FILE` of thresholds, rule selection, message-bus fields and accepted findings")
	declare(cmd, reads, "config")
	flags.StringSliceVar(&r.only, "rules", nil, "check only these `RULES`")
	flags.StringSliceVar(&r.disable, "disable", nil, "do not check these `RULES`")
	flags.StringSliceVar(&r.thresholds, "threshold", nil, "set a threshold, as `RULE.NAME=NUMBER`")
	for _, name := range []string{"rules", "disable"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(ruleNames(), cobra.ShellCompDirectiveNoFileComp))
	}
}

// config is the file's configuration, overridden by the flags.
func (r *ruleFlags) config() (config analyze.Config, err error) {
	if r.path != "" {
		if config, err = analyze.LoadConfig(r.path); err != nil {
			return config, err
		}
	}
	if len(r.only) > 0 {
		config.Rules, config.Disable = r.only, nil
	}
	config.Disable = append(config.Disable, r.disable...)
	for _, assignment := range r.thresholds {
		if err := config.SetThreshold(assignment); err != nil {
			return config, fmt.Errorf("--threshold: %w", err)
		}
	}
	return config, analyze.CheckRuleNames(slices.Concat(r.only, r.disable))
}
