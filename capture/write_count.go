package capture

// Frames counts the packets that the writer has been given, flushed or not. It must be called by the goroutine that writes.
func (w *Writer) Frames() int64 {
	return w.Stats().Packets + w.waiting
}
