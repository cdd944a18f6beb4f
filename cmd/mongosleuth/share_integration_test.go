//go:build integration && linux

package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func TestRedactedCaptureOnInterface(t *testing.T) {
	for _, flag := range redactFlags {
		server, file := mongotest.Standalone(t), filepath.Join(t.TempDir(), "lo.pcapng")
		capturing := runInBackground(t, "capture", "-i", "lo", "--port", portOf(server), flag, "--analyze", "-w", file)
		await(t, capturing.stderr.String, "capturing on")
		s := attach(t, strings.NewReader(server.URI()), options.Client())
		markedWork(s, s.client.Database("shop").Collection("orders"))
		s.disconnect()
		capturing.interrupt()

		expectRedactedWork(t, file, flag)
		expectTsharkReads(t, file, nil, server)
		names, err := exec.Command("tshark", "-r", file, "-d", "tcp.port=="+portOf(server)+",mongo", "-T", "fields", "-e", "mongo.element.name").Output()
		if err != nil || !strings.Contains(string(names), "firstBatch") {
			t.Errorf("tshark does not read the reply: %v: %s", err, names)
		}
	}
}
