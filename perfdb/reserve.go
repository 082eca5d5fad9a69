package perfdb

import (
	"errors"
	"io/fs"
	"os"
)

// reserveStep is the room kept for derived rows, footers and the manifest, and the unit of growth.
const reserveStep = 256 << 10

// reserve is a file that only takes up room. Removing it lets a writer that has
// filled the disk seal what it holds and finish its run.
type reserve struct {
	path  string
	bytes int
}

// cover grows the reserve until a seal of so many journalled bytes would fit in
// its place. It never shrinks, so in a steady run it is written only once.
func (r *reserve) cover(journalled int) error {
	want := reserveStep + (journalled+reserveStep-1)/reserveStep*reserveStep
	if want <= r.bytes {
		return nil
	}
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	n, err := file.WriteAt(make([]byte, want-r.bytes), int64(r.bytes))
	r.bytes += n
	return errors.Join(err, file.Close())
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
