package transfer

import (
	"archive/tar"
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"chubby/internal/wire"
)

// accessRecord holds a node's Access as JSON. To other programs it is an extended attribute, which they pass
// over without a warning.
const accessRecord = "SCHILY.xattr.user.chubby.access"

// WriteTar writes a tree with its access rules. The same tree gives the same bytes.
func WriteTar(w io.Writer, t Tree) error {
	buffer := bufio.NewWriter(w)
	archive := tar.NewWriter(buffer)
	for _, name := range append([]string{Top}, t.Names()...) {
		n := t[name]
		header := &tar.Header{Typeflag: tar.TypeReg, Name: "./" + name, Mode: 0o644, Size: int64(len(n.Data)), ModTime: time.Unix(1, 0), Format: tar.FormatPAX}
		if n.Dir {
			header.Typeflag, header.Name, header.Mode = tar.TypeDir, strings.TrimSuffix(header.Name, "/")+"/", 0o755
		}
		if n.Access != nil {
			text, _ := json.Marshal(n.Access) // lists of strings cannot fail
			header.PAXRecords = map[string]string{accessRecord: string(text)}
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(n.Data); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), buffer.Flush())
}

// compressions has the first bytes of a compressed stream, by the program that unpacks it.
var compressions = map[string]string{"gzip": "\x1f\x8b\x08", "bzip2": "BZh91AY&SY", "xz": "\xfd7zXZ\x00", "zstd": "\x28\xb5\x2f\xfd"}

// ReadTar reads what WriteTar, tar or `git archive` has written. Only from the first does it take names that are Ignored.
func ReadTar(r io.Reader) (Source, error) {
	b, buffer := newBuilder(), bufio.NewReader(r)
	for program, magic := range compressions {
		if start, _ := buffer.Peek(len(magic)); string(start) == magic {
			return Source{}, wire.Errorf(wire.Code_INVALID_ARGUMENT, "the tar stream is compressed; pipe it through '%s -dc' first", program)
		}
	}
	archive := tar.NewReader(io.MultiReader(buffer, cutShort{}))
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return b.Source, nil
		case errors.Is(err, tar.ErrHeader):
			err = wire.Errorf(wire.Code_INVALID_ARGUMENT, "it is damaged, or is no tar archive; a backup goes through 'chubby export --from-backup'")
		case err == nil:
			err = b.addMember(header, archive)
		}
		if err != nil {
			return Source{}, fmt.Errorf("cannot read the tar stream: %w", err)
		}
	}
}

// cutShort follows the stream, and is reached only if that lacks its end marker. Package tar would take such a
// stream for a whole one. After a failed `chubby export`, `import --delete` would then delete all that had not come.
type cutShort struct{}

func (cutShort) Read([]byte) (int, error) {
	return 0, wire.Errorf(wire.Code_INVALID_ARGUMENT, "it is empty, was cut short, or is no tar archive")
}

func (b *builder) addMember(header *tar.Header, contents io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := memberName(header.Name)
	if err != nil || b.leavesOut(name) {
		return err
	}
	if err := b.admit(name, header.Size); err != nil {
		return err
	}
	var n Node
	switch header.Typeflag {
	case tar.TypeDir:
		n.Dir = true
	case tar.TypeReg:
		if n.Data, err = io.ReadAll(contents); err != nil {
			return err
		}
	default:
		return notAFile(name)
	}
	if text, ok := header.PAXRecords[accessRecord]; ok {
		if err := json.Unmarshal([]byte(text), &n.Access); err != nil {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the access rules of %q are damaged: %v", name, err)
		}
	}
	return b.add(name, n)
}

func memberName(text string) (string, error) {
	if path.IsAbs(text) || slices.Contains(strings.Split(text, "/"), "..") {
		return "", wire.Errorf(wire.Code_INVALID_ARGUMENT, "%q leads out of the directory; make the archive with: tar -c -C DIR .", text)
	}
	return path.Clean("/" + text)[1:], nil
}
