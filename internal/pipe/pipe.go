// Package pipe recognises the error of writing to a pipe that nobody reads any more.
package pipe

import (
	"errors"
	"runtime"
	"syscall"
)

// IsClosed reports whether err means that the reader has gone, as head does once it has enough.
func IsClosed(err error) bool {
	const windowsNoData = syscall.Errno(232)
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && errors.Is(err, windowsNoData)
}

// UnlessClosed drops such an error, so that the exit status is left to the job and its gate.
func UnlessClosed(err error) error {
	if IsClosed(err) {
		return nil
	}
	return err
}
