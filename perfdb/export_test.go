package perfdb

// Seal does now what the writer's timer would, for benchmarks, which have no fake clock.
func (w *Writer) Seal() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seal()
}
