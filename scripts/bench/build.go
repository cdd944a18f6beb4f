//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
)

// build compiles the command of a source tree as a release is compiled.
func (b *bench) build(source, binary string) {
	cmd := exec.CommandContext(b.ctx, "go", "build", "-C", source, "-trimpath", "-o", binary, "./cmd/mongosleuth")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	b.run(cmd)
}

// earlier returns the binary of -against.
func (b *bench) earlier() string {
	if file, err := os.Stat(b.against); err == nil && file.Mode().IsRegular() {
		return must(filepath.Abs(b.against))
	}
	archive, source, binary := b.path("source.tar"), b.path("source"), b.path("earlier")
	b.run(exec.CommandContext(b.ctx, "git", "-C", b.root, "archive", "--prefix", "source/", "-o", archive, b.against))
	b.run(exec.CommandContext(b.ctx, "tar", "-C", b.dir, "-xf", archive))
	b.build(source, binary)
	return binary
}
