package decode

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"github.com/mongosleuth/mongosleuth/capture"
	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/decode/internal/recorded"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// form is what the start of an input shows it to be.
type form uint8

const (
	capturedForm form = iota
	recordedForm
	archiveForm
	// textForm is a log if an entry comes, however late.
	textForm
)

const (
	// textHead is how many bytes make a text if none is zero. Every other form has a zero sooner.
	textHead = 128
	// maxHead is how much of an input is looked at to say what it is.
	maxHead = 8 << 10
)

// recognize looks at more of the content each time, since a pipe may be slow to give it. It returns what it has seen.
func recognize(content *bufio.Reader) (_ form, head []byte, err error) {
	for err == nil && len(head) < maxHead {
		_, err = content.Peek(len(head) + 1)
		head, _ = content.Peek(min(content.Buffered(), maxHead))
		switch {
		case capture.Recognize(head):
			return capturedForm, nil, nil
		case recorded.Recognize(head):
			return recordedForm, nil, nil
		case packed.IsArchive(head):
			return archiveForm, nil, nil
		case len(head) < textHead && !errors.Is(err, io.EOF):
		case len(head) == 0:
			return 0, nil, errEmpty
		case mistakeIn(head, binaryMistakes) != nil:
			return 0, nil, mistakeIn(head, binaryMistakes)
		case holdsCapture(head):
			return 0, nil, errMixed
		case ownListing.Match(head):
			return 0, nil, errListing
		case isText(head):
			return textForm, bytes.Clone(head), nil
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, nil, err
	}
	return 0, nil, errUnknown
}

// ownListing matches the start of what the decode command writes. Its bodies may hold the entries that a client asked a server for.
var ownListing = regexp.MustCompile(`^(\[\s*)?\{"time":"[^"]*","file":".*","frame":\d+,"connection":|^time,file,frame,connection,|^TIME +FRAME +`)

// isText also accepts UTF-16, and the zeros that rotation by truncating leaves at the start of a log.
func isText(head []byte) bool {
	text := bytes.TrimLeft(head, "\x00")
	if len(head)-len(text) < textHead {
		text = head
	}
	return bytes.IndexByte(text[:min(len(text), textHead)], 0) < 0 || isUTF16(head)
}

func isUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
}

// IsEvidence reports whether a file that is not packed is a capture, a server's recording or its log.
func IsEvidence(file io.Reader) bool {
	content := bufio.NewReaderSize(file, maxHead)
	found, _, err := recognize(content)
	if err != nil || found != textForm {
		return err == nil && found != archiveForm
	}
	err = logtext.NewScanner(content).Next(new(logtext.Entry))
	return err == nil || errors.Is(err, logtext.ErrOldFormat)
}
