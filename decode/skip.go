package decode

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"

	"github.com/mongosleuth/mongosleuth/decode/internal/logtext"
	"github.com/mongosleuth/mongosleuth/internal/dump"
	"github.com/mongosleuth/mongosleuth/internal/packed"
)

// refusals has why files were skipped, for when none is left.
type refusals struct {
	// evidence is the first that seemed to be some, and other the first of the rest that says more than that it is unrelated.
	evidence, other error
	files           int
	// logs is set if one was a log, which the job does not read.
	logs bool
}

func (r *refusals) add(more refusals) {
	*r = refusals{cmp.Or(r.evidence, more.evidence), cmp.Or(r.other, more.other), r.files + more.files, r.logs || more.logs}
}

func (r *refusals) explain(path string) error {
	none := errors.New("it holds no files, or only hidden ones")
	if r.files > 0 {
		none = errors.New("it holds no pcap, pcapng, server's traffic recording or log among its " + count(int64(r.files), "file"))
	}
	return cmp.Or(r.evidence, r.other, (&source{path: path}).describe(none))
}

// skip passes over a file with a warning. Rotation leaves empty files, which need none.
func (m *merger) skip(s *source, err error) {
	if m.follower != nil {
		m.follower.seen[s.path] = s.info
	}
	refused := refusals{files: 1, logs: errors.Is(err, errLogUnwanted)}
	switch described := s.describe(err); {
	case errors.Is(err, errEmpty):
		if !s.listed {
			refused.other = described
		}
	case seemsEvidence(s.path, err, m.d.options.Logs):
		refused.evidence = described
		m.d.tally.note(skippedEvidence, incident{detail: described.Error()})
	case dump.IsPart(s.path):
		refused.other = s.describe(errDumpPart)
		m.d.tally.note(skippedFile, incident{detail: s.path})
	case errors.Is(err, errUnknown), errors.Is(err, errText):
		m.d.tally.note(skippedFile, incident{detail: s.path})
	default:
		refused.other = described
		m.d.tally.note(skippedFile, incident{detail: described.Error()})
	}
	m.refusals.add(refused)
}

const errDumpPart unrelated = "part of a dump, not a capture: name the dump itself, with --dump or to restore-check"

const packings = `(\.(gz|zst|xz|bz2|zip|tar|tgz|gpg|enc|part))*$`

var (
	captureName = regexp.MustCompile(`(?i)(\.(pcap|pcapng|cap|etl)[\d._-]*|^\d{13}\.bin)` + packings)
	logName     = regexp.MustCompile(`(?i)(^mongo((d|s|db)([\d_-][^.]*)?|[_-]?\d*)\.log[\dTZ._:-]*|mongo(s|db)\.gz)` + packings)
	// agentName is that of the logs which MongoDB's other programs keep beside the server's.
	agentName = regexp.MustCompile(`(?i)agent|mms|backup|dump|restore|exporter|install|audit`)
)

// seemsEvidence reports whether a file that could not be read may have held what a job reads: by its content, or else by its name.
func seemsEvidence(path string, err error, logs bool) bool {
	name := filepath.Base(path)
	if errors.Is(err, logtext.ErrOldFormat) || errors.Is(err, logtext.ErrRewritten) || errors.Is(err, errLogUnwanted) || errors.Is(err, errJournal) {
		return logs
	}
	if _, ok := errors.AsType[unrelated](err); !ok && !errors.Is(err, packed.ErrDangling) {
		return true
	}
	return captureName.MatchString(name) || logs && logName.MatchString(name) && !agentName.MatchString(name)
}
