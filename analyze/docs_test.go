package analyze_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
)

var updateDocs = flag.Bool("update", false, "write the rules' own descriptions into docs/rules.md")

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestRulesPageIsCurrent(t *testing.T) {
	const marker = "<!-- The rest is written by: go test ./analyze -run RulesPage -update -->\n"
	page := readDoc(t, "rules.md")
	head, _, _ := strings.Cut(page, marker)
	var b strings.Builder
	b.WriteString(head + marker)
	var question string
	for _, rule := range analyze.Rules(analyze.Config{}) {
		if rule.Question != question {
			question = rule.Question
			fmt.Fprintf(&b, "\n### %s\n", question)
		}
		fmt.Fprintf(&b, "\n#### %s\n\n%s. Counts %s.\n\n%s\n\n**Silent on:** %s\n\n**Fix:** %s\n", rule.Name, rule.Title, rule.Unit, rule.Doc, rule.SilentOn, rule.Fix)
		if len(rule.Thresholds) > 0 {
			b.WriteString("\n| threshold | default | meaning |\n|---|---|---|\n")
		}
		for _, threshold := range rule.Thresholds {
			fmt.Fprintf(&b, "| `%s` | %v | %s |\n", threshold.Name, threshold.Default, threshold.Doc)
		}
	}
	if *updateDocs {
		fails(t, os.WriteFile("../docs/rules.md", []byte(b.String()), 0o600), "")
	} else if b.String() != page {
		t.Error("docs/rules.md is stale: run go test ./analyze -run RulesPage -update")
	}
}

func TestDocumentedConfigLoads(t *testing.T) {
	_, rest, _ := strings.Cut(readDoc(t, "rules.md"), "```toml\n")
	example, _, _ := strings.Cut(rest, "```")
	config, err := loadConfig(t, example)
	fails(t, err, "")
	equal(t, "acceptances", len(config.Accept), 1)
}

func TestJSONPageNamesEveryField(t *testing.T) {
	page := readDoc(t, "json.md")
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch kind := typ.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Slice:
			visit(typ.Elem())
		case kind == reflect.Struct && typ != reflect.TypeFor[analyze.ReplayRun](): // which belongs to the replay command
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name != "" && name != "-" && !strings.Contains(page, "`"+name+"`") {
					t.Errorf("docs/json.md lacks %s, of %s", name, typ)
				}
				if field.IsExported() {
					visit(field.Type)
				}
			}
		}
	}
	visit(reflect.TypeFor[analyze.Report]())
}
