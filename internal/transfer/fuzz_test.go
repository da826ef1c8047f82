package transfer

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"testing"

	"chubby/internal/wire"
)

// withChecksums mends the checksum of every header. Without that, nearly every change to one would be refused unread.
func withChecksums(archive []byte) []byte {
	const blockBytes, sumAt, magicAt = 512, 148, 257
	archive = slices.Clone(archive)
	for block := range slices.Chunk(archive, blockBytes) {
		if len(block) == blockBytes && bytes.HasPrefix(block[magicAt:], []byte("ustar")) {
			copy(block[sumAt:], "        ")
			sum := 0
			for _, b := range block {
				sum += int(b)
			}
			copy(block[sumAt:], fmt.Sprintf("%06o\x00", sum))
		}
	}
	return archive
}

func addArchive(f *testing.F, headers ...tar.Header) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		if err := w.WriteHeader(&header); err != nil {
			f.Fatal(err)
		}
		_, _ = w.Write(make([]byte, min(header.Size, 8)))
	}
	_ = w.Close() // leaves an archive that claims more than it has cut short
	f.Add(archive.Bytes())
}

// An archive that is accepted gives a whole tree, within the limits and with no name that leads out of it. That tree
// comes back from an archive of its own, but not from one that is cut short.
func FuzzTar(f *testing.F) {
	rules := map[string]string{accessRecord: `{"read":["*"],"write":[],"admin":["ops"]}`}
	addArchive(f, tar.Header{Name: "./", PAXRecords: rules}, tar.Header{Name: "./.git/config", Size: 3})
	addArchive(f, tar.Header{Name: "a/b//é", Size: 5, Format: tar.FormatGNU}, tar.Header{Name: ".git/config"}, tar.Header{Name: "a/"})
	addArchive(f, tar.Header{Name: "a"}, tar.Header{Name: "a/b"})
	addArchive(f, tar.Header{Name: "a/../../b"})
	addArchive(f, tar.Header{Name: "/a"})
	addArchive(f, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: ".."})
	addArchive(f, tar.Header{Name: "huge", Size: 1 << 40})
	f.Fuzz(func(t *testing.T, archive []byte) {
		source, err := ReadTar(bytes.NewReader(withChecksums(archive)))
		if err != nil {
			return
		}
		tree := source.Tree
		for _, name := range tree.Names() {
			if clean, err := wire.CleanPath("/" + name); err != nil || clean != "/"+name || !fs.ValidPath(name) {
				t.Fatalf("it has the name %q (%v)", name, err)
			}
			if !tree[Parent(name)].Dir || len(tree[name].Data) > wire.MaxFileBytes {
				t.Fatalf("%q has %d bytes, and the parent %+v", name, len(tree[name].Data), tree[Parent(name)])
			}
		}
		var written bytes.Buffer
		if err := WriteTar(&written, tree); err != nil {
			t.Fatal(err)
		}
		if again, err := ReadTar(bytes.NewReader(written.Bytes())); err != nil || !reflect.DeepEqual(again.Tree, tree) {
			t.Fatalf("%+v comes back as %+v (%v)", tree, again.Tree, err)
		}
		if _, err := ReadTar(bytes.NewReader(written.Bytes()[:len(archive)*7%written.Len()])); err == nil {
			t.Fatal("an archive that is cut short is taken for a whole one")
		}
	})
}
