//go:build integration

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browse opens the HTML that a command writes. The test fails on any request
// for something else, console message, exception or dialog.
func browse(t *testing.T, args ...string) context.Context {
	t.Helper()
	path := filepath.Join(t.TempDir(), "report.html")
	stdoutOf(t, statusDone, append(args, "-o", path)...)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	ctx, stopTimer := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)

	var mu sync.Mutex
	var noise []string
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopTimer()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(noise, []string{"request file://" + path}) {
			t.Errorf("the page should only have been loaded, but there was: %q", noise)
		}
	})
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			noise = append(noise, "request "+e.Request.URL)
		case *log.EventEntryAdded:
			noise = append(noise, e.Entry.Text)
		case *runtime.EventConsoleAPICalled, *runtime.EventExceptionThrown, *page.EventJavascriptDialogOpening:
			noise = append(noise, fmt.Sprintf("%T", e))
		}
	})
	if err == nil {
		err = chromedp.Do(ctx, chromedp.EmulateViewport(400, 800), chromedp.Navigate("file://"+path))
	}
	if err != nil {
		t.Fatal(err)
	}
	return ctx
}

func evaluate[T any](ctx context.Context, t *testing.T, expression string) T {
	t.Helper()
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestHTMLReportSortsInABrowser(t *testing.T) {
	ctx := browse(t, "analyze", "../../examples/incident.pcap.zst")
	const counts = `[...document.querySelector("table").tBodies[0].rows].map(row => Number(row.cells[3].dataset.order))`
	clicked := func() []int {
		if err := chromedp.Do(ctx, chromedp.Click(`(//th/button[text()="Count"])[1]`)); err != nil {
			t.Fatal(err)
		}
		return evaluate[[]int](ctx, t, counts)
	}
	original, falling, rising := evaluate[[]int](ctx, t, counts), clicked(), clicked()
	slices.Reverse(falling)
	if want := slices.Sorted(slices.Values(original)); slices.Equal(original, want) || !slices.Equal(falling, want) || !slices.Equal(rising, want) {
		t.Errorf("counts %v were sorted to %v (reversed) and then %v", original, falling, rising)
	}
	const ofAllTraffic, ofItsServer = 6, 2
	if n := evaluate[int](ctx, t, `document.querySelectorAll("svg.plot").length`); n != ofAllTraffic+ofItsServer {
		t.Errorf("%d charts", n)
	}
	if evaluate[bool](ctx, t, `document.documentElement.scrollWidth > innerWidth`) {
		t.Error("the page is wider than a narrow screen")
	}
}

func TestMarkupStaysTextInABrowser(t *testing.T) {
	ctx := browse(t, "analyze", hostileCapture(t), "--show-values")
	if n := evaluate[int](ctx, t, `document.images.length + document.scripts.length`); n != 1 {
		t.Errorf("%d images and scripts, want the page's one script", n)
	}
	if text := evaluate[string](ctx, t, `document.body.innerText`); !strings.Contains(text, marker+"<img src=x") {
		t.Errorf("the markup is not shown as text:\n%s", text)
	}
}
