package restore

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

func TestAccountsCompareAsSets(t *testing.T) {
	hash := func(fields string) account {
		all := accounts{users: {}}
		all.add(users, bsonx.With(raw(t, fields), "_id", bsonx.String("d.u")))
		return all[users]["d.u"]
	}
	for _, tc := range []struct {
		a, b string
		same bool
	}{
		{`{"roles": [{"role": "a", "db": "d"}, {"role": "b"}]}`, `{"roles": [{"role": "b"}, {"db": "d", "role": "a"}]}`, true},
		{`{"roles": [{"role": "a"}]}`, `{"roles": [{"role": "b"}]}`, false},
		{`{"roles": [{"role": "a"}]}`, `{"roles": []}`, false},
		{`{"authenticationRestrictions": []}`, `{}`, true},
		{`{"credentials": {"iterationCount": 1}}`, `{"credentials": {"iterationCount": 1.0}}`, true},
		{`{"customData": {"a": [1, 2]}}`, `{"customData": {"a": [2, 1]}}`, false},
		{`{"customData": {}}`, `{}`, false},
	} {
		if same := hash(tc.a) == hash(tc.b); same != tc.same {
			t.Errorf("%s and %s: same is %v", tc.a, tc.b, same)
		}
	}
}
