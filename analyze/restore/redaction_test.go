package restore

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze/captured"
)

// tenants has a map whose keys look like identifiers, and indexes of each kind that are named after one of them.
func tenants() held {
	h := held{indexes: `
		{"name": "tenants.hooli.since_1", "key": {"tenants.hooli.since": 1}, "expireAfterSeconds": 60.0},
		{"name": "tenants.hooli.notes_text", "key": {"_fts": "text", "_ftsx": 1}, "weights": {"tenants.hooli.notes": 1}},
		{"name": "acl.alice@corp_1_0_1", "key": {"acl.alice@corp": 1, "0": 1}},
		{"name": "$**_1", "key": {"$**": 1}, "wildcardProjection": {"tenants": {"hooli": 1}}},
		{"name": "address.place_2dsphere", "key": {"address.place": "2dsphere"}, "2dsphereIndexVersion": 3}`}
	for i := range 30 {
		h.documents = append(h.documents, fmt.Sprintf(`{"_id": %d, "address": {"city": "x"}, "tenants": {"initech%[1]d": {"seats": 1}}}`, i))
	}
	return h
}

// redacted runs a check, and fails if its redacted result shows a hidden word.
func redacted(t *testing.T, expected, actual string, hidden ...string) (*Result, string) {
	t.Helper()
	result := captured.Redact(captured.NewRedactor(), run(t, expected, actual, Options{Redacted: true}))
	text, err := json.Marshal(result)
	must(t, err)
	for _, word := range hidden {
		if strings.Contains(string(text), word) {
			t.Errorf("%s is shown: %s", word, text)
		}
	}
	return result, string(text)
}

func TestNamesThatAreDataAreRedacted(t *testing.T) {
	want := tenants()
	changed := held{indexes: strings.ReplaceAll(want.indexes, `"key"`, `"hidden": true, "key"`), documents: want.documents}
	for _, sides := range [][2]string{{want.dump(t), held{documents: want.documents}.dump(t)}, {want.dump(t), changed.dump(t)}, {"", want.dump(t)}} {
		result, text := redacted(t, sides[0], sides[1], "hooli", "alice")
		if len(result.Findings) == 0 || !strings.Contains(text, ".since_1") {
			t.Errorf("too little is shown: %s", text)
		}
		for _, f := range result.Findings {
			if runnable := f.Index == "address.place_2dsphere"; (f.Fix != "") != runnable {
				t.Errorf("%s has the line %q", f.Index, f.Fix)
			}
		}
	}
}

func TestAccountsAndFunctionsAreRedacted(t *testing.T) {
	with := func(user, role, function string) string {
		dump := held{}.dump(t)
		for name, doc := range map[string]string{"$admin.system.users": user, "$admin.system.roles": role, "system.js": function} {
			must(t, os.WriteFile(filepath.Join(dump, "shop", name+".bson"), raw(t, doc), 0o600))
		}
		must(t, os.WriteFile(filepath.Join(dump, "shop", "system.js.metadata.json"), []byte(`{"indexes": []}`), 0o600))
		return dump
	}
	result, _ := redacted(t,
		with(`{"_id": "shop.alice", "roles": ["clerk"]}`, `{"_id": "shop.clerk"}`, `{"_id": "discount", "value": {"$code": "marker"}}`),
		with(`{"_id": "shop.alice"}`, `{"_id": "shop.other"}`, `{"_id": "discount", "value": {"$code": "marker2"}}`),
		"alice", "clerk", "discount", "marker")
	if got := kinds(result); got != "error documents-changed, error user-changed, error role-missing" {
		t.Errorf("found %q", got)
	}
}
