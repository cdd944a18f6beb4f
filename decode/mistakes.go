package decode

import (
	"bytes"
	"errors"
	"regexp"
	"slices"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/internal/tlsread"
)

// unrelated is the error for a file that shows no sign of holding traffic or a log.
type unrelated string

func (u unrelated) Error() string { return string(u) }

const (
	errEmpty   unrelated = "the file is empty"
	errUnknown unrelated = "not a pcap, a pcapng, a server's traffic recording or its log"
	errListing unrelated = "a listing by the decode command, which cannot be read back: give the capture"
	errKeyLog  unrelated = "a TLS key log: pass it with --keylog"
	errUTF16   unrelated = "UTF-16 text without log entries. PowerShell's > rewrites binary output, so let the capturing program write the file (-w)"
	errText              = errUnknown + ", but other text: give the output of mongod or mongos, or a capture"
)

// mistake is something that people bring and that is not read, by how it starts.
type mistake struct {
	start []string
	err   error
}

var binaryMistakes = []mistake{
	{[]string{"\x04\x22\x4d\x18"}, errors.New("compressed with lz4, which is not read: pipe it in with lz4 -dc")},
	{[]string{"\x5d\x00\x00\x80\x00", "\x5d\x00\x00\x00\x04", "LZIP", "\x1f\x9d"}, errors.New("compressed with lzma, lzip or compress, which are not read: unpack it first")},
	{[]string{"PK\x07\x08"}, errors.New("the first part of a split zip archive: join the parts with zip -s 0")},
	{[]string{"7z\xbc\xaf\x27\x1c", "Rar!\x1a\x07"}, errors.New("a 7z or RAR archive, and only tar and zip are read: unpack it first")},
	{[]string{"age-encryption.org/", "Salted__", "-----BEGIN PGP MESSAGE", "\x8c\x0d\x04"}, errors.New("an encrypted file: decrypt it first")},
	{[]string{"snoop\x00\x00\x00", "GMBU", "RTSS", "\x34\xcd\xb2\xa1"}, errors.New("a capture in another format: convert it with editcap -F pcapng")},
	{[]string{"1MOyo", "TTyyo", "Cg0NC"}, errors.New("a capture in base64: pipe it in with base64 -d")},
	{[]string{"\r\n\r\r\r\n", "\r\n\r\r\n", "\n\r\n\x00"}, errors.New("a capture whose line ends were rewritten: copy it again in binary mode, without a terminal")},
	{[]string{"\x6d\xe2\x99\x81"}, unrelated("a mongodump archive, not a capture: pass it with --dump")},
	{[]string{"LPKSHHRH"}, errJournal},
	{[]string{"PAR1"}, unrelated("a Parquet file: export it as JSON or CSV")},
}

var textMistakes = []mistake{
	{[]string{"<!DOCTYPE", "<!doctype", "<html", "<?xml"}, unrelated("a web page or XML, such as a failed download leaves: fetch the file itself")},
	{[]string{"version https://git-lfs"}, unrelated("a pointer of Git LFS: fetch the file with git lfs pull")},
}

var errJournal = errors.New("a file of the systemd journal: pipe it in with journalctl --file")

var errMixed = errors.New("a capture mixed with other output, such as tcpdump's messages: record it without a terminal (no -t for ssh, docker or kubectl) and without 2>&1")

func mistakeIn(head []byte, mistakes []mistake) error {
	for _, m := range mistakes {
		if slices.ContainsFunc(m.start, func(start string) bool { return bytes.HasPrefix(head, []byte(start)) }) {
			return m.err
		}
	}
	return nil
}

// holdsCapture reports whether a capture begins after some line of text.
func holdsCapture(head []byte) bool {
	for line := range bytes.Lines(head) {
		if head = head[len(line):]; capture.Recognize(head) && bytes.IndexByte(head, 0) >= 0 {
			return true
		}
	}
	return false
}

var packetListing = regexp.MustCompile(`(?m)^[\d:.\- ]+ .*\bIP6? \S+ > \S+: |^ *\d+ +\d+\.\d+ +\S+ +(→|->) `)

// describeText replaces the error for a text without log entries by one that says what else it is.
func describeText(head []byte, err error) error {
	if !errors.Is(err, logtext.ErrNoEntries) {
		return err
	}
	switch keys, other := new(tlsread.Keys).Add(head); {
	case keys > 0 && keys >= other:
		return errKeyLog
	case isUTF16(head):
		return errUTF16
	case packetListing.Match(head):
		return unrelated("a listing of packets, which lacks their bytes: capture with tcpdump -w FILE")
	case bytes.Contains(head, []byte(`"capture"`)) && bytes.Contains(head, []byte(`"version"`)):
		return unrelated("a saved report, which only compare reads, and only as a plain file")
	case bytes.IndexByte(head, 0) >= 0:
		return errUnknown
	}
	if err := mistakeIn(head, textMistakes); err != nil {
		return err
	}
	return errText
}
