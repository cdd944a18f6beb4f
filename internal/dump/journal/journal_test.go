package journal

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
)

// disk is a segment in memory that knows how much of it would outlast a power cut.
type disk struct {
	bytes.Buffer
	synced int
	full   bool
}

var errFull = errors.New("no space left")

func (d *disk) Write(p []byte) (int, error) {
	if d.full {
		n, _ := d.Buffer.Write(p[:len(p)/2])
		return n, errFull
	}
	return d.Buffer.Write(p)
}

func (d *disk) Sync() error  { d.synced = d.Len(); return nil }
func (d *disk) Close() error { return nil }

func onDisk() (*Writer, *disk) {
	d := new(disk)
	return NewWriter(0, func(int) (File, error) { return d, nil }), d
}

// commit writes two inserts that belong together.
func commit(w *Writer, n int32) {
	for _, name := range []string{"a", "b"} {
		w.Append(Record{Insert, "d", name, new(bsonx.Builder).Add("_id", bsonx.Int32(n)).Doc()})
	}
	w.Append(Record{Kind: Commit, Doc: bsonx.Empty})
}

// threeCommits returns a segment whose commits are of one size.
func threeCommits() []byte {
	w, d := onDisk()
	for n := range int32(3) {
		commit(w, n)
	}
	return d.Bytes()
}

func read(segment []byte) (records int, end int64, err error) {
	end, err = Read(bytes.NewReader(segment), int64(len(segment)), func(Record, Place) error { records++; return nil })
	return records, end, err
}

func TestATornEndLosesOnlyItsOwnCommit(t *testing.T) {
	whole := threeCommits()
	each := len(whole) / 3
	for size := range len(whole) + 1 {
		for _, rest := range [][]byte{nil, bytes.Repeat([]byte{0xa5}, 100)} {
			records, end, err := read(slices.Concat(whole[:size], rest))
			if commits := size / each; err != nil || records != 3*commits || end != int64(commits*each) {
				t.Fatalf("%d bytes and %d of garbage give %d records up to %d: %v", size, len(rest), records, end, err)
			}
		}
	}
}

func TestDamageBeforeTheEndIsAnError(t *testing.T) {
	whole := threeCommits()
	for i := range len(whole) * 2 / 3 {
		damaged := slices.Clone(whole)
		damaged[i] ^= 0x10
		if records, _, err := read(damaged); err == nil || records > 0 || !strings.Contains(err.Error(), "is damaged") {
			t.Fatalf("with byte %d changed, %d records are read: %v", i, records, err)
		}
	}
}

func TestSyncAndCutReachTheDisk(t *testing.T) {
	w, d := onDisk()
	if next := w.Cut(); next != 0 || w.Sync() != nil {
		t.Errorf("an unused journal goes on at %d", next)
	}
	if commit(w, 1); d.Len() == 0 || d.synced > 0 {
		t.Errorf("a commit has written %d bytes and synced %d", d.Len(), d.synced)
	}
	if err := w.Sync(); err != nil || d.synced != d.Len() {
		t.Errorf("%d of %d bytes are synced: %v", d.synced, d.Len(), err)
	}
	if commit(w, 2); w.Cut() != 1 || d.synced != d.Len() {
		t.Errorf("after a cut, %d of %d bytes are synced", d.synced, d.Len())
	}
}

func TestNothingFollowsAFailedCommit(t *testing.T) {
	w, d := onDisk()
	commit(w, 1)
	d.full = true
	commit(w, 2)
	d.full = false
	commit(w, 3)
	if records, _, err := read(d.Bytes()); records != 3 || err != nil || !errors.Is(w.Err(), errFull) || !errors.Is(w.Sync(), errFull) {
		t.Errorf("%d records (%v), and the writer says %v", records, err, w.Err())
	}
	w.Cut()
	d.Reset()
	w.Resume()
	commit(w, 4)
	if records, _, err := read(d.Bytes()); records != 3 || err != nil || w.Sync() != nil {
		t.Errorf("the next segment has %d records: %v", records, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(threeCommits(), byte(Insert), []byte(bsonx.Empty))
	f.Fuzz(func(t *testing.T, segment []byte, kind byte, doc []byte) {
		// The fuzzer cannot guess checksums, so one record gets right ones.
		segment = append(Record{Kind(kind), "d", "c", doc}.appendHead(slices.Clone(segment), int64(len(segment))), doc...)
		segment = append(Record{Kind: Commit, Doc: bsonx.Empty}.appendHead(segment, int64(len(segment))), bsonx.Empty...)
		in := bytes.NewReader(segment)
		_, _ = Read(in, in.Size(), func(r Record, at Place) error {
			if again, err := ReadAt(in, at); err != nil || !bytes.Equal(again.Doc, r.Doc) || bsonx.Validate(r.Doc) != nil {
				t.Fatalf("the record at %d reads again as %v: %v", at.Offset, again, err)
			}
			return nil
		})
	})
}
