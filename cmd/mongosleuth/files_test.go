package main

import (
	"slices"
	"testing"

	"github.com/spf13/pflag"
)

func TestEveryFlagThatNamesAFileIsGuarded(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if cmd.PersistentPreRunE != nil || cmd.PersistentPreRun != nil {
			t.Errorf("%s replaces the guard with a hook of its own", cmd.Name())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			placeholder, _ := pflag.UnquoteUsage(flag)
			namesFile := slices.Contains([]string{"FILE", "PATH", "DIR", "DIRECTORY", "URI"}, placeholder)
			// The PATH of --ignore is a field's.
			if namesFile && flag.Name != "ignore" && roleOf(flag) == "" {
				t.Errorf("%s --%s has no role", cmd.Name(), flag.Name)
			}
		})
	}
}
