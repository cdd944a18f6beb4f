//go:build integration

package server_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
	"github.com/mongosleuth/mongosleuth/server"
)

func TestMongodumpAndMongorestore(t *testing.T) {
	original, dir := savedStock(t, server.Options{}, time.Now())
	want := contents(t, original)
	same := func(t *testing.T, s *server.Server) {
		t.Helper()
		if diff := cmp.Diff(want, contents(t, s)); diff != "" {
			t.Error(diff)
		}
	}
	// restored runs mongorestore on a new server, which has a user so that its login stays the same throughout.
	restored := func(t *testing.T, from string) {
		s := server.New(server.Options{})
		check(t, s.SetUser("restorer", "other"))
		l := listen(t, s, server.ListenOptions{})
		mongotest.Run(t, "mongorestore", "--uri", strings.Replace(l.URI(), "//", "//restorer:other@", 1), "--bypassDocumentValidation", "--stopOnError", from)
		same(t, s)
		mustSend(t, as(t, l, options.Credential{Username: "app", Password: "secret"}), find)
	}

	t.Run("from one server to another", func(t *testing.T) {
		restarted := server.New(server.Options{})
		openData(t, restarted, dir)
		uri := strings.Replace(listen(t, restarted, server.ListenOptions{}).URI(), "//", "//app:secret@", 1)
		for _, place := range [][2]string{{"--out=", "--dir="}, {"--archive=", "--archive="}} {
			path := filepath.Join(t.TempDir(), "dump")
			mongotest.Run(t, "mongodump", "--uri", uri, place[0]+path)
			restored(t, place[1]+path)
		}
	})
	t.Run("from the data directory", func(t *testing.T) { restored(t, "--dir="+dir) })
	t.Run("through real MongoDB", func(t *testing.T) {
		mongod, path := mongotest.Standalone(t), filepath.Join(t.TempDir(), "dump")
		mongotest.Run(t, "mongorestore", "--uri", mongod.URI(), "--bypassDocumentValidation", "--stopOnError", "--dir", dir)
		mongotest.Run(t, "mongodump", "--uri", mongod.URI(), "--gzip", "--out", path)
		s := server.New(server.Options{})
		_, err := s.Load(t.Context(), path)
		check(t, err)
		same(t, s)
	})
}
