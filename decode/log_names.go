package decode

import "github.com/mongosleuth/mongosleuth/decode/internal/input"

// foreseeMembers reads ahead in the queued logs, so that each member has one name from its first line on.
func (m *merger) foreseeMembers() {
	for _, s := range m.queued {
		if !s.log || s.pipe || m.inputs.Stopped() {
			continue
		}
		in, err := new(input.Group).Open(s.path)
		if err != nil {
			continue // It is reported when the file's turn comes.
		}
		content, err := in.Unpack()
		if err == nil {
			m.d.logs.Foresee(content, s.path)
		}
		in.Close()
	}
}
