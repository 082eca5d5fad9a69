//go:build linux

package fault

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"
)

const (
	writerBlockBytes = 1 << 20
	// writerFileBlocks bounds the space taken: the writer then starts over.
	writerFileBlocks = 64
)

// DiskWriter is a process that writes and syncs a scratch file as fast as it can.
type DiskWriter struct {
	// Name is the process name, "disk-writer" if empty.
	Name string
	// Dir is a folder on the disk to keep busy, the temporary one if empty.
	Dir string
}

func (w DiskWriter) order() (order, error) {
	return order{Name: cmp.Or(w.Name, "disk-writer"), DiskWriter: &w}, nil
}

func (w *DiskWriter) hold(ctx context.Context, d time.Duration) (Interval, error) {
	file, err := os.CreateTemp(w.Dir, "disk-writer")
	if err != nil {
		return Interval{}, err
	}
	defer file.Close()
	// With no name, the file goes away however the writer ends.
	if err := os.Remove(file.Name()); err != nil {
		return Interval{}, err
	}

	block := make([]byte, writerBlockBytes)
	held := Interval{Start: time.Now()}
	for i := int64(0); err == nil && ctx.Err() == nil && time.Since(held.Start) < d; i++ {
		_, err = file.WriteAt(block, i%writerFileBlocks*writerBlockBytes)
		err = errors.Join(err, file.Sync())
	}
	held.End = time.Now()
	return held, err
}
