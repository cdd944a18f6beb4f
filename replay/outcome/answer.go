package outcome

// Answer is a reply in a form that two replays of one capture can be compared by.
type Answer struct {
	Digest Digest
	// Missing is set if the target gave no reply.
	Missing bool
	// Exact is set if a server that works alike must give the same reply in every part.
	Exact bool
}

// Digest is hashes of replies. Those of several replies add up, in any order.
// Saved reports hold them, so a change in how they are made must also change Requests and All.
type Digest struct {
	// All covers every reply in full, so two replays that agree in it got the same answers.
	All uint64
	// Requests identifies the requests whose replies depend on neither chance nor timing. The rest covers only those.
	Requests uint64
	// Fixed covers what those requests leave no choice in.
	Fixed uint64
	// Choices covers what the server was free to choose, such as the documents within
	// an unsorted limit. Chosen covers what follows from that, such as their content.
	Choices, Chosen uint64
}

// Parts lists the hashes in the order in which a report has them.
func (d *Digest) Parts() [5]*uint64 {
	return [...]*uint64{&d.All, &d.Requests, &d.Fixed, &d.Choices, &d.Chosen}
}

// Add includes further replies.
func (d *Digest) Add(other Digest) {
	theirs := other.Parts()
	for i, part := range d.Parts() {
		*part += *theirs[i]
	}
}

// Contradicts reports whether two replays gave different answers to a request that allows only one.
func (d *Digest) Contradicts(other Digest) bool {
	return d.Requests == other.Requests && (d.Fixed != other.Fixed || d.Choices == other.Choices && d.Chosen != other.Chosen)
}
