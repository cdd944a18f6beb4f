package logtext

import "github.com/mongosleuth/mongosleuth/internal/prefetch"

// A run of entries is handed over at either of these.
const (
	runEntries = 256
	runBytes   = 128 << 10
)

// runsAhead is so many that the reader seldom waits while the scanner has no core.
const runsAhead = 8

// Ahead runs a [Scanner] on a goroutine of its own. It suits a text whose reads never wait for a writer.
type Ahead struct {
	runs, spare chan []scanned
	stop        chan struct{}
	// run is in hand, and next its first item that has not been taken.
	run  []scanned
	next int
}

// scanned is an entry, the error after the last, or a call of [Scanner.Skipped] that is yet to be made.
type scanned struct {
	entry   Entry
	err     error
	skipped func()
}

// NewAhead takes a scanner over. Its Skipped is then called from [Ahead.Next]. Close it before the text.
func NewAhead(scanner *Scanner) *Ahead {
	a := &Ahead{runs: make(chan []scanned, runsAhead), spare: make(chan []scanned, runsAhead+1), stop: make(chan struct{})}
	go a.scan(scanner)
	return a
}

func (a *Ahead) scan(scanner *Scanner) {
	defer close(a.runs)
	var run []scanned
	var size int
	stopped := false
	add := func(item scanned) {
		if stopped {
			return
		}
		run, size = append(run, item), size+len(item.entry.Text)
		if len(run) < runEntries && size < runBytes && item.err == nil {
			return
		}
		select {
		case a.runs <- run:
		case <-a.stop:
			stopped = true
		}
		select {
		case run = <-a.spare:
		default:
			run = make([]scanned, 0, runEntries)
		}
		size = 0
	}
	if tell := scanner.Skipped; tell != nil {
		scanner.Skipped = func(first, lines int64, why string) { add(scanned{skipped: func() { tell(first, lines, why) }}) }
	}
	for item := (scanned{}); item.err == nil && !stopped; {
		item.err = scanner.Next(&item.entry)
		item.entry.Hash() // The text is in this core's cache now.
		add(item)
	}
}

// Next is like [Scanner.Next].
func (a *Ahead) Next(e *Entry) error {
	for {
		if a.next == len(a.run) {
			select {
			case a.spare <- a.run[:0]:
			default:
			}
			a.run, a.next = <-a.runs, 0
		}
		fetchAhead(a.run[a.next:])
		item := &a.run[a.next]
		if item.err != nil {
			return item.err
		}
		if a.next++; item.skipped == nil {
			*e = item.entry
			return nil
		}
		item.skipped()
	}
}

// fetchAhead asks for the memory of the items that follow the first, which another core has written.
func fetchAhead(run []scanned) {
	const near, far = 2, 4
	if len(run) > far {
		prefetch.Value(&run[far])
		prefetch.Text(run[near].entry.Text)
	}
}

// Close waits until the text is no longer read.
func (a *Ahead) Close() {
	close(a.stop)
	for open := true; open; {
		_, open = <-a.runs
	}
}
