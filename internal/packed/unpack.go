package packed

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
)

const (
	// An archive may unpack to freeSize, and to maxRatio times its own size beyond that.
	freeSize = 1 << 30
	maxRatio = 200
	// MaxFiles bounds the files and folders in an archive, with those of the archives in it.
	MaxFiles = 100_000
	maxName  = 1024
)

var (
	errTooLarge  = fmt.Errorf("it unpacks to over %s plus %d times its size: %w", humanize.IBytes(freeSize), maxRatio, errLimit)
	errTooMany   = fmt.Errorf("it holds over %s files: %w", humanize.Comma(MaxFiles), errLimit)
	errLongName  = fmt.Errorf("it holds a name of over %d bytes: %w", maxName, errLimit)
	errCutShort  = errors.New("the archive is cut short: copy it again")
	errNoIndex   = errors.New("a zip archive that lacks its end: copy it again, or repair it with zip -FF")
	errEncrypted = errors.New("it is encrypted: unzip it with its password first")
	errMethod    = errors.New("it is zipped by a method that is not read, such as Deflate64 or LZMA: unzip it first")
)

// ErrDangling is the [File.Err] of a link that leads out of its archive.
var ErrDangling = errors.New("a link to a file that is not in the archive: pack it again with tar -h")

// IsArchive reports whether head, the start of a [Reader], begins a tar or zip archive.
func IsArchive(head []byte) bool {
	const tarMagicAt = 257
	if len(head) < HeadSize || !bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")) {
		return isZip(head)
	}
	_, err := tar.NewReader(bytes.NewReader(head[:HeadSize])).Next() // which checks the header's sum
	return !errors.Is(err, tar.ErrHeader)
}

func isZip(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06"))
}

// Unpack reads the archive that r holds, and those in it. Each becomes a folder, the outermost
// at the path given. Damage is no error: it is in the [File] that it concerns.
func (r *Reader) Unpack(ctx context.Context, path string) (*Archive, error) {
	return r.unpackWithin(ctx, path, freeSize)
}

func (r *Reader) unpackWithin(ctx context.Context, path string, free int64) (*Archive, error) {
	f, err := newFiller(ctx, func() int64 { return free + maxRatio*r.stored.bytes.Load() })
	if err != nil {
		return nil, err
	}
	u := &unpacker{filler: f}
	u.unpack(r, filepath.Clean(path))
	u.resolveLinks()
	return u.finish()
}

type unpacker struct {
	*filler
	links   []link
	entries int
}

type link struct{ path, target string }

// unpack adds the files of an archive, and then its damage under its own path.
func (u *unpacker) unpack(r *Reader, folder string) {
	read := u.untar
	if head, _ := r.Peek(4); isZip(head) {
		read = u.unzip
	}
	if err := read(r, folder); err != nil {
		u.Files = append(u.Files, &File{Path: folder, Err: explain(err), Damage: true})
	}
}

func explain(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errCutShort
	case errors.Is(err, zip.ErrFormat):
		return errNoIndex
	}
	return fmt.Errorf("the archive is damaged (%w): copy it again in binary mode", err)
}

// place returns the path in a folder for a name from an archive, which cannot lead out of it.
func (u *unpacker) place(folder, name string) string {
	if u.entries++; u.entries > MaxFiles {
		u.fail(errTooMany)
	} else if len(name) > maxName {
		u.fail(errLongName)
	}
	return within(folder, name)
}

func within(folder, name string) string {
	return filepath.Join(folder, path.Clean("/"+strings.ReplaceAll(name, `\`, "/")))
}

func (u *unpacker) untar(r *Reader, folder string) error {
	in := &counter{Reader: r}
	for archive := tar.NewReader(in); u.failure == nil; {
		before := in.bytes.Load()
		header, err := archive.Next()
		switch ended := errors.Is(err, io.EOF); {
		case ended && in.bytes.Load()-before < HeadSize: // It lacks the block of zeros that marks the end.
			return io.ErrUnexpectedEOF
		case ended:
			// Zeros pad an archive. Another may have been joined to it, and a checksum comes last of all.
			if more, err := u.skipZeros(r); !more {
				return err
			}
			archive = tar.NewReader(in)
			continue
		case err != nil:
			return err
		}
		switch at := u.place(folder, header.Name); header.Typeflag {
		case tar.TypeLink:
			u.links = append(u.links, link{at, within(folder, header.Linkname)})
		case tar.TypeSymlink:
			u.addLink(at, header.Linkname)
		case tar.TypeReg, tar.TypeGNUSparse:
			if err := u.add(at, archive, r.layers); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *unpacker) skipZeros(r *Reader) (more bool, err error) {
	for u.failure == nil {
		block, err := r.Peek(HeadSize)
		if more := len(bytes.TrimLeft(block, "\x00")) > 0; more || errors.Is(err, io.EOF) {
			return more, nil
		} else if err != nil {
			return false, err
		}
		_, _ = r.Discard(len(block))
		u.spend(len(block))
	}
	return false, nil
}

// These are zip's numbers for its methods, and its flag for an encrypted file.
const (
	zipBzip2, zipZstd, zipXz = 12, zstd.ZipMethodWinZip, 95
	zipEncrypted             = 1
)

func (u *unpacker) unzip(r *Reader, folder string) error {
	whole, err := u.store(r) // Its index is at its end.
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(whole, whole.Size())
	if err != nil {
		return err
	}
	for _, method := range []uint16{zipBzip2, zipZstd, zipXz} {
		archive.RegisterDecompressor(method, func(stored io.Reader) io.ReadCloser {
			plain, err := (&Reader{Reader: bufio.NewReader(stored)}).decompress(1)
			if err != nil || plain == nil {
				plain = strings.NewReader("")
			}
			return io.NopCloser(plain)
		})
	}
	for _, file := range archive.File {
		at := u.place(folder, file.Name)
		if u.failure != nil {
			return u.failure
		}
		if err := u.addZipped(at, file, r.layers); err != nil {
			u.Files = append(u.Files, &File{Path: at, Err: err})
		}
	}
	return nil
}

func (u *unpacker) addZipped(at string, file *zip.File, layers int) error {
	if file.Mode().IsDir() || strings.HasSuffix(file.Name, `\`) {
		return nil
	}
	if file.Flags&zipEncrypted != 0 {
		return errEncrypted
	}
	content, err := file.Open()
	if errors.Is(err, zip.ErrAlgorithm) {
		return errMethod
	} else if err != nil {
		return explain(err)
	}
	defer content.Close()
	if file.Mode()&fs.ModeSymlink != 0 {
		target, _ := io.ReadAll(io.LimitReader(content, maxName))
		u.addLink(at, string(target))
	} else if err := u.add(at, content, layers); err != nil {
		u.Files = append(u.Files, &File{Path: at, Err: explain(err), Damage: true})
	}
	return nil
}

// add keeps a file as far as it can be read or, if it is an archive, the files in it.
func (u *unpacker) add(at string, content io.Reader, layers int) error {
	stored, err := u.store(content)
	r, packErr := newReader(io.NewSectionReader(stored, 0, stored.Size()), layers+1, 1)
	if packErr == nil {
		defer r.Close()
		if head, _ := r.Peek(HeadSize); IsArchive(head) {
			u.unpack(r, at)
			return err
		}
	} else if errors.Is(packErr, errLimit) {
		u.fail(packErr)
	}
	u.Files = append(u.Files, &File{Path: at, content: stored})
	return err
}

func (u *unpacker) addLink(at, target string) {
	if path.IsAbs(target) || len(target) > maxName {
		u.links = append(u.links, link{path: at})
	} else {
		u.links = append(u.links, link{at, filepath.Join(filepath.Dir(at), target)})
	}
}

func (u *unpacker) resolveLinks() {
	found, targets := map[string]*File{}, map[string]string{}
	for _, f := range u.Files {
		found[f.Path] = f
	}
	for _, l := range u.links {
		targets[l.path] = l.target
	}
	for _, l := range u.links {
		for hops := 0; hops < maxLayers && found[l.target] == nil; hops++ {
			l.target = targets[l.target]
		}
		f := &File{Path: l.path, Err: ErrDangling}
		if target := found[l.target]; target != nil {
			f.Target, f.Err, f.content = target.Path, target.Err, target.content
		}
		u.Files = append(u.Files, f)
	}
}
