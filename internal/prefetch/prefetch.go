// Package prefetch asks the processor for memory that will soon be read. What another
// core has written takes as long to arrive as a rule takes for an operation, unless it is asked for early.
package prefetch

import "unsafe"

// maxBytes bounds what is fetched of a slice. The processor continues a long run by itself.
const maxBytes = 1024

// Value fetches what p points to. It reads nothing, so another goroutine may be writing there.
func Value[T any](p *T) { fetch(unsafe.Pointer(p), unsafe.Sizeof(*p)) }

// From fetches so many bytes from where p points. They need not all belong to one value.
func From[T any](p *T, size uintptr) { fetch(unsafe.Pointer(p), size) }

// Slice fetches the start of s.
func Slice[T any](s []T) {
	if len(s) > 0 {
		fetch(unsafe.Pointer(&s[0]), min(uintptr(len(s))*unsafe.Sizeof(s[0]), maxBytes))
	}
}

// Text fetches the start of s.
func Text(s string) { Slice(unsafe.Slice(unsafe.StringData(s), len(s))) }
