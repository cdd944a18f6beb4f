package captured

import (
	"encoding/json"

	"github.com/mongosleuth/mongosleuth/internal/fieldname"
)

// Maps lists the documents whose keys are data, such as e-mail addresses. A
// result carries the list so that [Redact] can hide those keys. Tag such fields omitzero.
type Maps struct{ list []fieldname.Map }

// MapsOf lists the maps that have been learnt so far.
func MapsOf(learnt *fieldname.Maps) Maps { return Maps{learnt.List()} }

// AddMaps teaches learnt the maps of a result.
func AddMaps(learnt *fieldname.Maps, m Maps) { learnt.Add(m.list...) }

// MarshalJSON writes the list.
func (m Maps) MarshalJSON() ([]byte, error) { return json.Marshal(m.list) }

// UnmarshalJSON reads the list back from a saved report.
func (m *Maps) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.list) }
