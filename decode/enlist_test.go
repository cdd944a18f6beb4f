package decode

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/spill"
	"github.com/mongosleuth/mongosleuth/internal/testutil/archivetest"
	"github.com/mongosleuth/mongosleuth/internal/testutil/packettest"
)

func TestWhatADirectoryAndAnArchiveLeaveOut(t *testing.T) {
	capture := packettest.Pcap(busyScene(3).Packets)
	for stem, extension := range map[string]string{"mongo": ".pcapng", "db": ".pcap", "db1.shop": ".cap", "traffic": ""} {
		ring := filepath.Dir(packettest.File(t, stem+"-000002"+extension, capture))
		for _, folder := range []string{stem + "-kept", ".git", "other-kept"} {
			if err := os.Mkdir(filepath.Join(ring, folder), 0o700); err != nil {
				t.Fatal(err)
			}
			if folder != "other-kept" {
				appendFile(t, filepath.Join(ring, folder, "old.pcapng"), []byte("never read"))
			}
		}
		read(t, Options{}, ring).want(t, 3, "")
		appendFile(t, filepath.Join(ring, "other-kept", "notes"), []byte("this folder is no ring's"))
		read(t, Options{}, ring).want(t, 3, "skipped-file")
	}
	linked := archivetest.Tar("a.pcap", "-> .data/a", ".data/a", string(capture), "b.pcap", "-> a.pcap")
	read(t, Options{Stdin: strings.NewReader(linked)}, "-").want(t, 3, "")
}

func TestAnArchiveWithoutTemporarySpace(t *testing.T) {
	path := packettest.File(t, "a.tar", []byte(archivetest.Tar("a.log", sampleLog)))
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, filepath.Join(filepath.Dir(path), "absent"))
	}
	if _, err := Open(t.Context(), []string{path}, Options{Logs: true}); !errors.Is(err, spill.ErrSpace) {
		t.Error(err)
	}
}

func TestEvidenceThatComesWhileFollowing(t *testing.T) {
	dir := t.TempDir()
	r, err := Open(t.Context(), []string{dir}, Options{Logs: true, Follow: true})
	if err != nil {
		t.Fatal(err)
	}
	// The log is written last, so the others have been looked at by the time that it is read.
	appendFile(t, filepath.Join(dir, "a.zip"), []byte(archivetest.Zip("a.log", sampleLog)))
	appendFile(t, filepath.Join(dir, "b.pcap"), []byte("Access denied"))
	appendFile(t, filepath.Join(dir, "notes"), []byte("unrelated"))
	appendFile(t, filepath.Join(dir, "mongod.log"), []byte(sampleLog))
	ctx, cancel := context.WithCancel(t.Context())
	first, _ := r.Next(ctx)
	cancel()
	if got := readUntilEOF(ctx, t, r, first); got.codes() != "skipped-evidence" || !strings.Contains(got.Warnings[0].Message, "2 files") {
		t.Error(got.Warnings)
	}
}
