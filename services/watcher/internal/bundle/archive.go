package bundle

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/crashfeed/crashfeed/services/watcher/internal/objects"
)

// The limits of one input. Past any of them it is refused.
const (
	maxEntries = 200_000
	// maxNesting is how many archives may lie one inside another.
	maxNesting = 3
	// maxUnpacked and maxGrowth bound what an archive unpacks to, with its levels added up. The first freeBytes may grow by any factor.
	maxUnpacked = 32 << 30
	maxGrowth   = 1000
	freeBytes   = 16 << 20
	// maxZipInMemory is for a zip that comes through a pipe or in another archive: its index is at its end.
	maxZipInMemory = 64 << 20
)

// limitError ends the reading, where any other fault inside a bundle costs only that file.
type limitError struct{ error }

func isLimit(err error) bool {
	_, is := errors.AsType[limitError](err)
	return is || errors.Is(err, objects.ErrInflates)
}

// budget compares what an outermost archive takes up with what has come out of it.
type budget struct {
	packed, unpacked int64
	depth            int
}

func (b *budget) check() error {
	switch {
	case b.unpacked > maxUnpacked:
		return limitError{errors.New("the archive unpacks to more than 32 GiB")}
	case b.unpacked > freeBytes+maxGrowth*b.packed:
		return limitError{fmt.Errorf("the archive unpacks to more than %d times its size, which no bundle does", maxGrowth)}
	}
	return nil
}

// metered adds what is read to one of a budget's counts.
type metered struct {
	io.Reader
	budget *budget
	count  *int64
}

func (m metered) Read(p []byte) (int, error) {
	if err := m.budget.check(); err != nil {
		return 0, err
	}
	n, err := m.Reader.Read(p)
	*m.count += int64(n)
	return n, err
}

// entry is a file in a directory or an archive.
type entry struct {
	// name is for messages, and path, with slashes, for finding its place.
	name, path string
	open       func() (io.ReadCloser, error)
	// budget is nil outside any archive.
	budget *budget
}

// unpack reads r if it is an archive. If it is not, it returns the reader to go on with.
func (w *walk) unpack(name string, r io.Reader, b *budget) (plain io.Reader, err error) {
	file, _ := r.(*os.File)
	if b == nil {
		b = &budget{}
		r = metered{r, b, &b.packed}
	}
	inflated, err := objects.Gunzip(r)
	if err != nil {
		return nil, fmt.Errorf("%s:1: the gzip data is damaged or cut off", name)
	}
	content := bufio.NewReader(inflated)
	const tarMagicAt = 257
	start, _ := content.Peek(tarMagicAt + len("ustar\x00"))
	isZip := bytes.HasPrefix(start, []byte("PK\x03\x04"))
	isTar := len(start) > tarMagicAt && bytes.HasPrefix(start[tarMagicAt:], []byte("ustar")) && bytes.IndexByte(start, 0) >= 0
	if b.depth++; (isZip || isTar) && b.depth > maxNesting {
		return nil, limitError{fmt.Errorf("%s: archives are nested more than %d deep", name, maxNesting)}
	}
	defer func() { b.depth-- }()
	switch {
	case isTar:
		return nil, w.readTar(name, metered{content, b, &b.unpacked}, b)
	case isZip:
		return nil, w.readZip(name, content, file, b)
	case otherPacking.Match(start):
		return nil, fmt.Errorf("%s: only gzip, tar and zip are read; unpack it first", name)
	}
	return content, nil
}

func (w *walk) readTar(name string, r io.Reader, b *budget) error {
	archive := tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum of gzip follows the archive's end.
			if _, err = io.Copy(io.Discard, r); err == nil {
				return nil
			}
		}
		if err != nil {
			return w.damaged(fmt.Errorf("%s: the archive is damaged or cut off: %w", name, err))
		}
		open := func() (io.ReadCloser, error) { return io.NopCloser(archive), nil }
		if err := w.visit(inArchive(name, header.Name, open, b), header.FileInfo().Mode()); err != nil {
			return err
		}
	}
}

// readZip reads a file on disk in place, and anything else from memory.
func (w *walk) readZip(name string, r io.Reader, file *os.File, b *budget) error {
	var content io.ReaderAt = file
	var size int64
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size, b.packed = info.Size(), info.Size()
	} else {
		data, err := io.ReadAll(io.LimitReader(metered{r, b, &b.unpacked}, maxZipInMemory+1))
		if len(data) > maxZipInMemory {
			err = errors.New("a zip of more than 64 MiB must be a file of its own")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		content, size = bytes.NewReader(data), int64(len(data))
	}
	archive, err := zip.NewReader(content, size)
	if err != nil {
		return fmt.Errorf("%s: the archive is damaged or cut off: %w", name, err)
	}
	for _, f := range archive.File {
		if err := w.visit(inArchive(name, f.Name, f.Open, b), f.Mode()); err != nil {
			return err
		}
	}
	return nil
}

func inArchive(archive, member string, open func() (io.ReadCloser, error), b *budget) entry {
	// Some zips from Windows have backslashes.
	member = path.Clean("/" + strings.ReplaceAll(member, `\`, "/"))
	return entry{name: archive + member, path: path.Base(filepath.ToSlash(archive)) + member, open: open, budget: b}
}

// readDirectory follows no link inside it.
func (w *walk) readDirectory(dir string) error {
	// The directory's own name may be part of a layout, or say when the bundle was taken.
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	files := os.DirFS(dir)
	return fs.WalkDir(files, ".", func(member string, d fs.DirEntry, err error) error {
		name := filepath.Join(dir, member)
		switch {
		case err != nil:
			return w.damaged(fmt.Errorf("%s: %w", name, cmp.Or(errors.Unwrap(err), err)))
		case d.IsDir() && member != "." && strings.HasPrefix(d.Name(), "."):
			return fs.SkipDir
		}
		open := func() (io.ReadCloser, error) { return files.Open(member) }
		return w.visit(entry{name: name, path: path.Join(filepath.Base(absolute), member), open: open}, d.Type())
	})
}
