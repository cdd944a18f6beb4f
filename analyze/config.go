package analyze

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/mongosleuth/mongosleuth/analyze/finding"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rule"
	"github.com/mongosleuth/mongosleuth/analyze/internal/rules"
	"github.com/mongosleuth/mongosleuth/internal/fieldname"
	"github.com/mongosleuth/mongosleuth/internal/generated"
	"github.com/mongosleuth/mongosleuth/internal/mongo"
	"github.com/mongosleuth/mongosleuth/selection"
)

// maxThreshold keeps every threshold, as a count or in seconds, within range.
const maxThreshold = 1e9

// Config is what a configuration file can set. The zero value is the defaults.
type Config struct {
	// Rules, if not empty, are the only rules to check. Disable turns rules off.
	Rules   []string `toml:"rules"`
	Disable []string `toml:"disable"`
	// Thresholds holds values by the names of rule and threshold.
	Thresholds map[string]map[string]float64 `toml:"thresholds"`
	MessageBus MessageBus                    `toml:"message_bus"`
	Accept     []Acceptance                  `toml:"accept"`
}

// MessageBus names the fields of a message, as dotted paths. The defaults are Morphium's.
type MessageBus struct {
	// AnswerField holds, in an answer, the _id of its request.
	AnswerField string `toml:"answer_field"`
	// ConsumedField is empty or absent until a receiver has processed the message.
	ConsumedField string `toml:"consumed_field"`
}

// Acceptance picks findings, or changes between two runs, that are known and are to trip no gate.
// They stay in the result. Each must match Rule or Change, and every other field that is set.
type Acceptance struct {
	Rule   string     `toml:"rule"`
	Change ChangeKind `toml:"change"`
	// Name is the shape, the index or the error code of a change.
	Name        string `toml:"name"`
	Application string `toml:"application"`
	// Client is an address or a CIDR range, and Server an address with its port.
	Client string `toml:"client"`
	Server string `toml:"server"`
	// Namespace is a database, or "db.collection" with an optional * at the end.
	Namespace string `toml:"namespace"`
	Reason    string `toml:"reason"`
}

// LoadConfig reads a TOML configuration file. A key that it does not know is an error.
func LoadConfig(path string) (Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("cannot read the configuration: %w", err)
	}
	config, err := parseConfig(string(text))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parseConfig(text string) (Config, error) {
	if strings.ContainsRune(text, 0) {
		return Config{}, errors.New("not UTF-8 text: if it was saved as UTF-16, save it again as UTF-8")
	}
	var config Config
	meta, err := toml.Decode(text, &config)
	if err != nil {
		return Config{}, err
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return Config{}, fmt.Errorf("unknown key %s", unknown[0])
	}
	// The decoder passes over a value that stands where a table of a map belongs.
	for _, key := range meta.Keys() {
		if key[0] == "thresholds" && len(key) < 3 && meta.Type(key...) != "Hash" {
			return Config{}, fmt.Errorf("%s must be a table, as in [thresholds.lost-reply]", key)
		}
	}
	_, _, err = config.resolve()
	return config, err
}

// SetThreshold applies an assignment such as "ttl-not-expiring.grace_seconds=300".
func (c *Config) SetThreshold(assignment string) error {
	key, number, _ := strings.Cut(assignment, "=")
	rule, name, dotted := strings.Cut(key, ".")
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || !dotted {
		return fmt.Errorf("%q is not RULE.THRESHOLD=NUMBER", assignment)
	}
	if _, err := findThreshold(rule, name, value); err != nil {
		return err
	}
	if c.Thresholds == nil {
		c.Thresholds = map[string]map[string]float64{}
	}
	if c.Thresholds[rule] == nil {
		c.Thresholds[rule] = map[string]float64{}
	}
	c.Thresholds[rule][name] = value
	return nil
}

// resolve checks the configuration, and returns the rules to run and their settings.
func (c *Config) resolve() ([]*rule.Rule, rule.Settings, error) {
	if err := CheckRuleNames(slices.Concat(c.Rules, c.Disable)); err != nil {
		return nil, rule.Settings{}, err
	}
	settings := rule.Settings{
		Thresholds:    map[*rule.Threshold]float64{},
		AnswerField:   cmp.Or(c.MessageBus.AnswerField, fieldname.Answer),
		ConsumedField: cmp.Or(c.MessageBus.ConsumedField, fieldname.Consumed),
	}
	for _, ruleName := range slices.Sorted(maps.Keys(c.Thresholds)) {
		if _, err := findThresholds(ruleName); err != nil {
			return nil, rule.Settings{}, err
		}
		for _, name := range slices.Sorted(maps.Keys(c.Thresholds[ruleName])) {
			threshold, err := findThreshold(ruleName, name, c.Thresholds[ruleName][name])
			if err != nil {
				return nil, rule.Settings{}, err
			}
			settings.Thresholds[threshold] = c.Thresholds[ruleName][name]
		}
	}
	for i, acceptance := range c.Accept {
		if err := acceptance.check(); err != nil {
			return nil, rule.Settings{}, fmt.Errorf("accept %d: %w", i+1, err)
		}
	}
	return slices.DeleteFunc(slices.Clone(rules.All), func(r *rule.Rule) bool { return !c.enables(r.Name) }), settings, nil
}

func (c *Config) enables(rule string) bool {
	return (len(c.Rules) == 0 || slices.Contains(c.Rules, rule)) && !slices.Contains(c.Disable, rule)
}

// findThresholds returns what has the thresholds under a name.
func findThresholds(name string) (*rule.Rule, error) {
	if name == comparison.Name {
		return comparison, nil
	}
	return findRule(name)
}

func findThreshold(ruleName, name string, value float64) (*rule.Threshold, error) {
	r, err := findThresholds(ruleName)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, threshold := range r.Thresholds {
		names = append(names, threshold.Name)
		if threshold.Name != name {
			continue
		}
		if value >= 0 && value <= maxThreshold {
			return threshold, nil
		}
		return nil, fmt.Errorf("threshold %s.%s must be between 0 and %.0f, not %v", ruleName, name, maxThreshold, value)
	}
	return nil, fmt.Errorf("unknown threshold %q: %s has %s", name, ruleName, cmp.Or(strings.Join(names, ", "), "none"))
}

func (a *Acceptance) check() error {
	switch {
	case a.Change != "":
		return a.checkChange()
	case a.Rule == "":
		return errors.New("rule is missing, or for a comparison change")
	case a.Name != "":
		return errors.New("name picks a change, not a finding")
	}
	if _, err := findRule(a.Rule); err != nil {
		return err
	}
	if _, ok := a.clients(); a.Client != "" && !ok {
		return fmt.Errorf("client %q is no address or CIDR range: for a name, use application", a.Client)
	}
	return nil
}

func (a *Acceptance) clients() (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(a.Client); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(a.Client)
	return prefix, err == nil
}

func (a *Acceptance) matches(f *finding.Finding) bool {
	if a.Rule != f.Rule || a.Application != "" && a.Application != f.Application || a.Server != "" && a.Server != f.Server {
		return false
	}
	if clients, ok := a.clients(); ok {
		if client, err := netip.ParseAddr(f.Client); err != nil || !clients.Contains(client) {
			return false
		}
	}
	return a.inNamespace(f.Namespace)
}

func (a *Acceptance) inNamespace(namespace string) bool {
	within := func(pattern, namespace string) bool {
		ns := mongo.ParseNamespace(namespace)
		return (&selection.Selection{Namespaces: []string{pattern}}).Namespace(ns.DB, ns.Collection)
	}
	// A comparison shows a name such as test_4711ab as test_*, and either spelling picks it.
	return a.Namespace == "" || namespace != "" &&
		(within(a.Namespace, namespace) || within(a.Namespace, generated.Namespace(namespace)) || within(generated.Namespace(a.Namespace), namespace))
}
