package decode

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mongosleuth/mongosleuth/decode/wire"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func TestLogLendsEachScanToItsCapturedQuery(t *testing.T) {
	trace := packettest.Trace{Step: 200 * time.Millisecond}
	client, server := trace.Connect("10.0.0.5:5001", serverAddr)
	log := logOpen(0, 1)
	want := []int64{700, 900, 0}
	for i, examined := range want {
		client.Send(ask(int32(i+1), "find"))
		at := trace.Elapsed.Seconds()
		server.Send(answer(int32(i + 1)))
		if examined > 0 {
			log += logSlow(at, 1, fmt.Sprint(`"type":"command","ns":"d.c","command":{"find":"c"},"planSummary":"COLLSCAN","docsExamined":`, examined))
		}
	}
	var got []int64
	for _, e := range readLogs(t, "mongod.log", log, "mongo.pcap", string(packettest.Pcap(trace.Packets))).events {
		if e.Kind == wire.Ended {
			got = append(got, e.Exchange.Work.Scanned())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the queries scanned %v documents, want %v", got, want)
	}
}
