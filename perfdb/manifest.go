package perfdb

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"millisight/proto"
)

// Format is the version of the run folder that this package writes, and the newest that it reads.
const Format = 1

// manifest says what a run consists of. Replacing it is the only way a run changes.
type manifest struct {
	Format int `json:"format"`
	proto.Run
	State State `json:"state"`
	// SealedBatches is the number of the last journal record whose data is in Segments.
	SealedBatches uint64 `json:"sealed_batches"`
	// NextSegment is above the number of every segment that was ever listed.
	NextSegment int64     `json:"next_segment"`
	Segments    []segment `json:"segments"`
}

func (f folder) readManifest() (*manifest, error) {
	data, err := os.ReadFile(f.path(manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("it has no %s", manifestFile)
	}
	if err != nil {
		return nil, err
	}
	// A newer format may give any other field a new type, so the version is judged first.
	var m manifest
	err = json.Unmarshal(data, &m)
	switch {
	case m.Format > Format:
		return nil, fmt.Errorf("it is in format %d, and this Millisight reads up to format %d: upgrade to open it", m.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", manifestFile, err)
	case m.Format < 1:
		return nil, fmt.Errorf("%s names no format", manifestFile)
	}
	for _, seg := range m.Segments {
		// The table becomes part of a path, and a run may come from anybody.
		if !slices.Contains(Tables(), seg.Table) {
			return nil, fmt.Errorf("%s lists the unknown table %q", manifestFile, seg.Table)
		}
	}
	m.Name = f.name()
	return &m, nil
}

func (f folder) writeManifest(m *manifest, synced bool) error {
	data, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	return writeThenRename(f.path(manifestFile), func(file *os.File) error {
		if _, err := file.Write(append(data, '\n')); err != nil || !synced {
			return err
		}
		return file.Sync()
	})
}
