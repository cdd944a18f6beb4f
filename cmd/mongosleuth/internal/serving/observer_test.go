package serving

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/cmd/mongosleuth/internal/output"
	"github.com/mongosleuth/mongosleuth/feed"
	"github.com/mongosleuth/mongosleuth/internal/testutil/wiretest"
	"github.com/mongosleuth/mongosleuth/render"
)

func TestServeRedactsFindingsAsTheyArise(t *testing.T) {
	var printed bytes.Buffer
	job := Job{Report: &output.Result{Console: output.Console{Stdout: &printed}, RenderOptions: mongosleuth.RenderOptions{Format: render.Table, Redact: true}}}
	traffic, err := job.observe(nil, feed.AnalysisOptions{})
	if err != nil {
		t.Fatal(err)
	}
	s := wiretest.New(t)
	c := s.Connect(wiretest.Client{})
	c.Send(`{"createIndexes": "c", "indexes": [{"name": "acl.alice@corp_1", "key": {"acl.alice@corp": 1}}]}`).Reply(`{"numIndexesBefore": 1, "numIndexesAfter": 2}`)
	// More are lost here than a finding has evidence for.
	lost := `{"v": 2, "name": "bio.carol@corp_text", "key": {"_fts": "text", "_ftsx": 1}, "weights": {"bio.carol@corp": 1}}`
	for i := range 5 {
		lost += fmt.Sprintf(`, {"v": 2, "name": "acl.alice%d@home_1", "key": {"acl.alice%[1]d@home": 1}}`, i)
	}
	c.Send(`{"listIndexes": "notes"}`).Batch(0, `{"v": 2, "name": "_id_", "key": {"_id": 1}}, %s`, lost)
	s.Wait(time.Minute)
	c.Send(`{"listIndexes": "notes"}`).Batch(0, `{"v": 2, "name": "_id_", "key": {"_id": 1}}`)
	c.Send(`{"listIndexes": "c"}`).Batch(0, `{"v": 2, "name": "_id_", "key": {"_id": 1}}`)
	s.Wait(time.Minute)
	traffic.observe(s.Finish())
	for text, shown := range map[string]bool{"alice": false, "carol": false, "index-lost": true, "acl.": true, "bio.": true} {
		if strings.Contains(printed.String(), text) != shown {
			t.Errorf("%q should be shown: %v, in\n%s", text, shown, &printed)
		}
	}
}
