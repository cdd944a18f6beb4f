package packed

import (
	"io/fs"
	"os"
)

// Disk is the file system of the machine. Unlike [os.DirFS] it takes paths as users give them.
type Disk struct{}

// Open is [os.Open].
func (Disk) Open(path string) (fs.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// Stat is [os.Stat], which does not wait for a pipe's writer as opening it would.
func (Disk) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }
