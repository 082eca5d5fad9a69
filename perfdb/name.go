package perfdb

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// Latest stands for the run that started last.
const Latest = "latest"

const maxNameBytes = 128

// CheckName says why name cannot be given to a new run, or returns nil.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a run's name cannot be empty")
	case name == Latest:
		return fmt.Errorf("a run cannot be named %q, which means the newest run", Latest)
	case len(name) > maxNameBytes:
		return fmt.Errorf("run name %.20q... is longer than %d bytes", name, maxNameBytes)
	case name[0] == '.' || name[0] == '-':
		return fmt.Errorf("run name %q cannot start with %q", name, name[0])
	}
	for _, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-+:@=", r) {
			return fmt.Errorf("run name %q cannot hold %q: use letters, digits and . _ - + : @ =", name, r)
		}
	}
	return nil
}

// isPlainName reports whether name is one visible path element. Runs that were
// copied in need only this, so "r1 (copy)" can be read.
func isPlainName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name[0] != '.'
}
