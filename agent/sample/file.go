package sample

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// file is a kernel file that is read whole, again and again. A nil one reads as absent.
type file struct {
	// fd is -1 for a file that is opened for each read.
	fd     int
	path   string
	buffer []byte
}

func openFile(path ...string) (*file, error) {
	f := &file{path: filepath.Join(path...), buffer: make([]byte, 0, 512)}
	var err error
	if f.fd, err = unix.Open(f.path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, &fs.PathError{Op: "open", Path: f.path, Err: err}
	}
	return f, nil
}

// openOptional returns nil for a file that cannot be opened, or whose directory is unknown.
func openOptional(dir string, path ...string) *file {
	if dir == "" {
		return nil
	}
	f, _ := openFile(append([]string{dir}, path...)...)
	return f
}

// openOneOf opens a file that each of count processes or threads has. With many, keeping them open would use up descriptors.
func openOneOf(count int, dir string, path ...string) *file {
	const mostKeptOpen = 32
	if count <= mostKeptOpen {
		return openOptional(dir, path...)
	}
	return &file{fd: -1, path: filepath.Join(append([]string{dir}, path...)...)}
}

// read returns the file's content, which the next read overwrites.
func (f *file) read() ([]byte, error) {
	if f == nil {
		return nil, fs.ErrNotExist
	}
	if f.fd < 0 {
		return os.ReadFile(f.path)
	}
	// The kernel fills a page with whole lines, so a read well short of one is the last.
	const nearlyAPage = 3 << 10
	for content := f.buffer[:0]; ; content = slices.Grow(content, nearlyAPage) {
		free := content[len(content):cap(content)]
		// A raw call spares the Go scheduler a hand-off that costs more than the read.
		n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(f.fd), uintptr(unsafe.Pointer(&free[0])), uintptr(len(free)), uintptr(len(content)), 0, 0)
		if errno == unix.EINTR {
			continue
		}
		if errno != 0 {
			return nil, &fs.PathError{Op: "read", Path: f.path, Err: errno}
		}
		content = content[:len(content)+int(n)]
		if int(n) < min(len(free), nearlyAPage) {
			f.buffer = content
			return content, nil
		}
	}
}

func (f *file) close() {
	if f != nil && f.fd >= 0 {
		_ = unix.Close(f.fd) // nothing was written
	}
}

// number returns the file's first number.
func (f *file) number() (uint64, bool) {
	content, err := f.read()
	return parseNumber(content), err == nil
}

// valueAfter returns the number that follows key, as in "throttled_usec 120" or "total=35".
func valueAfter(content []byte, key string) (uint64, bool) {
	_, rest, found := bytes.Cut(content, []byte(key))
	return parseNumber(rest), found
}

// nextLine and nextField split off the start of text.
func nextLine(text []byte) (line, rest []byte) {
	line, rest, _ = bytes.Cut(text, []byte{'\n'})
	return line, rest
}

func nextField(text []byte) (field, rest []byte) {
	start := 0
	for start < len(text) && text[start] == ' ' {
		start++
	}
	end := start
	for end < len(text) && text[end] != ' ' {
		end++
	}
	return text[start:end], text[end:]
}

func parseNumber(digits []byte) (n uint64) {
	for _, digit := range digits {
		if digit-'0' > 9 {
			break
		}
		n = n*10 + uint64(digit-'0')
	}
	return n
}

// parseNumbers fills numbers from the fields of line, and reports whether there were enough.
func parseNumbers(numbers []uint64, line []byte) bool {
	for i := range numbers {
		var field []byte
		if field, line = nextField(line); len(field) == 0 {
			return false
		}
		numbers[i] = parseNumber(field)
	}
	return true
}
