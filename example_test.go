package mongosleuth_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/mongosleuth/mongosleuth"
	"github.com/mongosleuth/mongosleuth/render"
)

func ExampleAnalyze() {
	report, err := mongosleuth.Analyze(context.Background(), []string{"examples/faults/duplicate-key-on-retry.pcap.zst"}, mongosleuth.AnalysisOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range report.Findings {
		fmt.Println(f.Severity, f.Rule, f.Count, f.Unit)
	}
	// Output:
	// error duplicate-key-on-retry 6 documents
	// warning lost-reply 5 requests
}

func ExampleReplay() {
	// With a Target, the requests would go to that deployment instead of the bundled server.
	var options mongosleuth.ReplayOptions
	options.Dump = "testdata/corpus/replay-midlife.archive.gz"
	report, err := mongosleuth.Replay(context.Background(), []string{"testdata/corpus/replay-midlife.pcap.zst"}, options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Replay.Matched, "matched,", report.Replay.Differed, "differed")
	// Output:
	// 804 matched, 0 differed
}

func ExampleCompare() {
	result, err := mongosleuth.Compare(context.Background(),
		"examples/churn-fixed.pcap.zst", "examples/faults/reconnect-churn.pcap.zst", mongosleuth.CompareOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range result.Findings {
		fmt.Println(f.Change, f.Rule, f.Regression)
	}
	// Output:
	// new reconnect-churn true
}

func ExampleCheckRestore() {
	// The second side could be the URI of the restored deployment.
	result, err := mongosleuth.CheckRestore(context.Background(),
		"examples/backup.archive.gz", "examples/faults/index-lost.pcap.zst", mongosleuth.RestoreOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range result.Findings {
		fmt.Println(f.Severity, f.Kind, f.Namespace, f.Index)
	}
	// Output:
	// error index-missing bus.locks until_1
	// error index-missing bus.msg ts_1
	// error index-missing bus.msg to_1_prio_-1
	// error index-missing bus.msg topic_1
	// error index-missing bus.users login_1
}

func ExampleRender() {
	files := []string{"examples/faults/lost-reply.pcap.zst"}
	report, err := mongosleuth.Analyze(context.Background(), files, mongosleuth.AnalysisOptions{})
	if err != nil {
		log.Fatal(err)
	}
	var page strings.Builder
	if err := mongosleuth.Render(&page, report, mongosleuth.RenderOptions{Format: render.Markdown}); err != nil {
		log.Fatal(err)
	}
	title, _, _ := strings.Cut(page.String(), "\n")
	fmt.Println(title)
	// Output:
	// ## examples/faults/lost-reply.pcap.zst · 2026-03-01 12:00:00 UTC, 10.0 s
}
