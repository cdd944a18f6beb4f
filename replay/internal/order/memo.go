package order

// memoSlots is how many collections a [Memo] tells apart. More take each other's places.
const memoSlots = 256

// Memo spares a later stage the search for its own state of a collection by name. Its zero value is ready for use.
type Memo[T any] struct {
	slots [memoSlots]struct {
		collection *Collection
		deployment int
		state      *T
	}
}

// Get returns what find gave for a collection of a step. It calls find if it does not know, if that was nil, and always for [Untracked].
func (m *Memo[T]) Get(step *Step, c *Collection, find func() *T) *T {
	slot := &m.slots[c.number%memoSlots]
	if slot.collection != c || slot.deployment != step.Deployment || slot.state == nil || c.number == 0 {
		slot.collection, slot.deployment, slot.state = c, step.Deployment, find()
	}
	return slot.state
}
