package deployment

import (
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/testutil/testcert"
)

func TestThrough(t *testing.T) {
	ca := testcert.New(t).CAFile
	for _, c := range []struct{ uri, database, want string }{
		{"mongodb://a", "", "mongodb://relay/"},
		{"mongodb://a/?ssl=true", "shop", "mongodb://relay/shop"},
		{"mongodb://u:p%40+@a,b/shop?REPLICASET=r0;tls=true&tlsCAFile=" + ca + "&appName=a+b", "", "mongodb://u:p%40+@relay/shop?REPLICASET=r0&appName=a+b"},
		{"mongodb://a/?readPreference=nearest&readPreferenceTags=dc:x,rack:1&readPreferenceTags=", "", "mongodb://relay/?readPreference=nearest&readPreferenceTags=dc:x,rack:1&readPreferenceTags="},
		{"mongodb://u:p@a", "test", "mongodb://u:p@relay/test?authSource=admin"},
		{"mongodb://u:p@a/shop", "test", "mongodb://u:p@relay/test?authSource=shop"},
		{"mongodb://u:p@a/shop?authsource=users", "test", "mongodb://u:p@relay/test?authsource=users"},
	} {
		d, err := Parse(c.uri)
		if err != nil {
			t.Fatal(err)
		}
		template, err := d.Template()
		if got := d.Through("relay", c.database, template.Query()); got != c.want || err != nil {
			t.Errorf("%s gives %s and %v, want %s", c.uri, got, err, c.want)
		}
	}
}
