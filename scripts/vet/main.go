// Vet runs the analyzers of go vet on source alone. For another GOOS that takes a fraction
// of the time, since go vet first compiles the standard library and every dependency.
package main

import (
	"golang.org/x/tools/go/analysis/multichecker"
	"golang.org/x/tools/go/analysis/suite/vet"
)

func main() { multichecker.Main(vet.Suite...) }
