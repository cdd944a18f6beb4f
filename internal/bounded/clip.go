package bounded

import "strings"

// MaxName is above the longest name that MongoDB accepts for an application or a namespace.
const MaxName = 256

// Clip copies a captured name, cut to a length that a table can afford.
func Clip(name string) string { return strings.Clone(name[:min(len(name), MaxName)]) }
