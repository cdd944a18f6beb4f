package analyze_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/analyze/finding"
)

func loadConfig(t *testing.T, text string) (analyze.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mongosleuth.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return analyze.LoadConfig(path)
}

func TestConfigErrorsNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "",
		"\ufeffdisable = ['lost-reply']\r\n":   "",
		"\xff\xfed\x00":                        "save it again as UTF-8",
		"disable = [":                          "line 1",
		"disabled = []":                        "unknown key disabled",
		"[message_bus]\nanswer = 'a'":          "unknown key message_bus.answer",
		"rules = ['lost-replies']":             `unknown rule "lost-replies"`,
		"thresholds = 3":                       "must be a table",
		"[thresholds]\nlost-reply = 3":         "must be a table",
		"[thresholds.lost]":                    `unknown rule "lost"`,
		"[thresholds.lost-reply]\nseconds = 1": `unknown threshold "seconds": lost-reply has retry_seconds`,

		"[thresholds.lost-reply]\nretry_seconds = -1":        "must be between 0 and",
		"[thresholds.lost-reply]\nretry_seconds = nan":       "must be between 0 and",
		"[thresholds.lost-reply]\nretry_seconds = '1m'":      "retry_seconds",
		"[[accept]]\nreason = 'known'":                       "accept 1: rule is missing",
		"[[accept]]\nrule = 'lost-reply'\napp = 'shop'":      "unknown key accept.app",
		"[[accept]]\nrule = 'lost-reply'\nclient = 'shop'":   "for a name, use application",
		"[[accept]]\nrule = 'lost-reply'\nclient = '::1/64'": "",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := loadConfig(t, text)
			fails(t, err, want)
		})
	}
}

func TestThresholdChangesTheVerdict(t *testing.T) {
	var config analyze.Config
	fails(t, config.SetThreshold("retry_seconds=1"), "is not RULE.THRESHOLD=NUMBER")
	fails(t, config.SetThreshold("duplicate-key-on-retry.retry_seconds=0"), "")
	equal(t, "errors", len(played(t, mongosleuth.AnalysisOptions{Config: config}, loseAndRetry(shop, 1)).AtLeast(finding.Error)), 0)
}

func TestAcceptedFindingsStayButTripNoGate(t *testing.T) {
	for match, accepted := range map[string]bool{
		"":                        true,
		"application = 'shop'":    true,
		"client = '10.0.0.5'":     true,
		"client = '10.0.0.0/24'":  true,
		"namespace = 'shop'":      true,
		"namespace = 'shop.ord*'": true,

		"application = 'other'":                     false,
		"client = '10.0.1.0/24'":                    false,
		"namespace = 'shop.log'":                    false,
		"server = '10.0.0.9:27017'":                 false,
		"application = 'shop'\nclient = '10.0.0.6'": false,
	} {
		t.Run(match, func(t *testing.T) {
			config, err := loadConfig(t, "[[accept]]\nrule = 'duplicate-key-on-retry'\nreason = 'known'\n"+match)
			fails(t, err, "")
			report := played(t, mongosleuth.AnalysisOptions{Config: config}, loseAndRetry(shop, 1))
			f := findingOf(t, report, "duplicate-key-on-retry")
			equal(t, "accepted, with its reason, and past the gate",
				[]bool{f.Accepted, f.AcceptedBecause == "known", len(report.AtLeast(finding.Error)) == 0}, []bool{accepted, accepted, accepted})
			equal(t, "another rule's finding accepted", findingOf(t, report, "lost-reply").Accepted, false)
		})
	}
}
