package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"chubby/internal/wire"
)

// A snapshot is the magic, the cell's version and a checksum, then blocks. A block is a length, that many
// bytes and a checksum; an empty block is the last. Lengths, versions and checksums have four bytes
// and are big-endian. Each checksum is the CRC-32C of all before it but the other checksums, so
// blocks cannot be lost or swapped. No byte is decoded before its block has been checked.
const (
	snapshotMagic = "chubby snapshot\n"
	blockBytes    = 64 << 10
	wordBytes     = 4
)

// Why Restore refuses a snapshot.
var (
	ErrNotSnapshot = errors.New("this is not a Chubby snapshot or backup")
	ErrNewerFormat = errors.New("the snapshot is from a newer Chubby")
	ErrTruncated   = errors.New("the snapshot is truncated")
	ErrDamaged     = errors.New("the snapshot is damaged")
)

// blockWriter cuts a stream into blocks. After an error it writes nothing more.
type blockWriter struct {
	w       io.Writer
	frame   []byte
	crc     uint32
	written int64
	err     error
}

func newBlockWriter(w io.Writer, version uint32) *blockWriter {
	b := &blockWriter{w: w}
	b.seal(binary.BigEndian.AppendUint32([]byte(snapshotMagic), version))
	return b
}

func (b *blockWriter) block(payload []byte) {
	b.seal(append(binary.BigEndian.AppendUint32(b.frame[:0], uint32(len(payload))), payload...))
}

func (b *blockWriter) seal(frame []byte) {
	if b.err != nil {
		return
	}
	b.crc = crc32.Update(b.crc, castagnoli, frame)
	b.frame = binary.BigEndian.AppendUint32(frame, b.crc)
	n, err := b.w.Write(b.frame)
	b.written, b.err = b.written+int64(n), err
}

// blockReader returns the checked contents of blocks.
type blockReader struct {
	r       io.Reader
	version uint32
	buffer  []byte
	crc     uint32
	offset  int64
}

func newBlockReader(r io.Reader) (*blockReader, error) {
	b := &blockReader{r: r, buffer: make([]byte, blockBytes)}
	header := b.buffer[:len(snapshotMagic)+wordBytes]
	err := b.fill(header)
	if n := min(int(b.offset), len(snapshotMagic)); string(header[:n]) != snapshotMagic[:n] {
		return nil, fmt.Errorf("%w; use a file that chubby backup wrote", ErrNotSnapshot)
	}
	if err == nil {
		err = b.verify(header)
	}
	if err != nil {
		return nil, err
	}
	switch b.version = binary.BigEndian.Uint32(header[len(snapshotMagic):]); {
	case b.version > wire.NewestCellVersion:
		return nil, fmt.Errorf("%w: its format is version %d, and this one reads up to %d; upgrade Chubby", ErrNewerFormat, b.version, wire.NewestCellVersion)
	case b.version == 0:
		return nil, b.damaged("its version is 0")
	}
	return b, nil
}

// next returns a block, which is valid until the next call.
func (b *blockReader) next() ([]byte, error) {
	var word [wordBytes]byte
	if err := b.fill(word[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(word[:])
	if size > blockBytes {
		return nil, b.damaged("a block has an impossible length")
	}
	b.crc = crc32.Update(b.crc, castagnoli, word[:])
	payload := b.buffer[:size]
	if err := b.fill(payload); err != nil {
		return nil, err
	}
	return payload, b.verify(payload)
}

// verify reads the checksum that follows data.
func (b *blockReader) verify(data []byte) error {
	var word [wordBytes]byte
	if err := b.fill(word[:]); err != nil {
		return err
	}
	if b.crc = crc32.Update(b.crc, castagnoli, data); b.crc != binary.BigEndian.Uint32(word[:]) {
		return b.damaged("a checksum does not match")
	}
	return nil
}

// end checks that the last block comes next, and nothing after it.
func (b *blockReader) end() error {
	last, err := b.next()
	if err != nil {
		return err
	}
	if len(last) == 0 {
		if err = b.fill(b.buffer[:1]); errors.Is(err, ErrTruncated) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return b.damaged("it goes on past its end")
}

func (b *blockReader) fill(p []byte) error {
	n, err := io.ReadFull(b.r, p)
	b.offset += int64(n)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: it stops after %d bytes; use a complete copy", ErrTruncated, b.offset)
	case err != nil:
		return fmt.Errorf("reading the snapshot: %w", err)
	}
	return nil
}

func (b *blockReader) damaged(cause string) error {
	return fmt.Errorf("%w: %s, at or before byte %d; use another copy", ErrDamaged, cause, b.offset)
}
