package analyze

// Schema is what a collection had while it was in use. A drop of the collection leaves it as it was.
type Schema struct {
	// Indexes leaves out the index on _id.
	Indexes []Index `json:"indexes"`
	// Built is set if the input or the dump made the collection and all its indexes, so that replay had the same.
	Built bool `json:"built"`
}
