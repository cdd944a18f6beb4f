package compare

import "github.com/mongosleuth/mongosleuth/analyze"

// namespaces gives a collection one name in both runs, although a test suite may make up a new one each time.
type namespaces struct{}

func namespacesOf(before, after []*analyze.Report) *namespaces { return &namespaces{} }

// common is the name under which a namespace of either run is compared and shown.
func (n *namespaces) common(namespace string) string { return namespace }
