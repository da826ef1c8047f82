package raftstore

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"chubby/internal/fsutil"
)

const (
	journalMagic = "CHUBBYJL"
	blockBytes   = 4096

	frameHeaderBytes   = 8 + 8 + lengthBytes
	frameOverheadBytes = frameHeaderBytes + checksumBytes
	frameBufferBytes   = 256 << 10 // a larger frame gets a buffer of its own
)

// journalHeader is the journal's first block, written once. Two halves follow it.
type journalHeader struct {
	// salt is random, and starts every frame. Recovery looks for frames at every block, also within the data of
	// old ones, and nothing that a user has stored there must pass for one.
	salt      uint64
	halfBytes int
}

// A journal appends frames to one half of its file until it is told to switch.
type journal struct {
	journalHeader
	file      file
	buffer    []byte
	seq       uint64 // of the last frame
	half      int
	usedBytes int // of that half
}

type frame struct {
	seq     uint64
	payload []byte
}

// createJournal writes every block, so that later writes neither allocate space nor
// change the file system's metadata.
func createJournal(path string, h journalHeader) error {
	f, err := createFile(path)
	if err != nil {
		return err
	}
	b := order.AppendUint64(preamble(journalMagic), h.salt)
	b = appendChecksum(order.AppendUint32(b, uint32(h.halfBytes)), preambleBytes)
	image := make([]byte, blockBytes+2*h.halfBytes)
	copy(image, b)
	_, err = f.Write(image)
	return errors.Join(err, fsutil.SyncAndClose(f))
}

func readJournalHeader(path string) (journalHeader, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return journalHeader{}, damaged("%s is missing", journalName)
	} else if err != nil {
		return journalHeader{}, err
	}
	defer f.Close()
	block, err := io.ReadAll(io.LimitReader(f, blockBytes))
	if err != nil {
		return journalHeader{}, err
	}
	return parseJournalHeader(block)
}

func parseJournalHeader(block []byte) (journalHeader, error) {
	if err := checkPreamble(block, journalMagic, journalName); err != nil {
		return journalHeader{}, err
	}
	outer := decoder{rest: block[preambleBytes:]}
	body, ok := verifyChecksum(outer.take(8 + 4 + checksumBytes))
	if !ok {
		return journalHeader{}, damaged("%s has a bad header", journalName)
	}
	d := decoder{rest: body}
	return journalHeader{salt: d.number(8), halfBytes: int(d.number(4))}, nil
}

// framesAfter returns, in order, the frames of a journal image that follow seq.
//
// A frame is written only once its predecessor is durable. So a crash can tear only the last, which was never
// acknowledged and is left out. A bad frame before a good one is damage.
func (h journalHeader) framesAfter(seq uint64, image []byte) ([]frame, error) {
	if want := blockBytes + 2*h.halfBytes; len(image) != want {
		return nil, damaged("%s has %d bytes instead of %d", journalName, len(image), want)
	}
	var frames []frame
	for offset := blockBytes; offset < len(image); offset += blockBytes {
		if f, ok := h.parseFrame(image[offset:]); ok && f.seq > seq {
			frames = append(frames, f)
		}
	}
	slices.SortFunc(frames, func(a, b frame) int { return cmp.Compare(a.seq, b.seq) })
	for _, f := range frames {
		if seq++; f.seq != seq {
			return nil, damaged("frame %d of %s is missing or fails its checksum", seq, journalName)
		}
	}
	return frames, nil
}

func (h journalHeader) parseFrame(b []byte) (frame, bool) {
	d := decoder{rest: b}
	if d.number(8) != h.salt {
		return frame{}, false
	}
	f := frame{seq: d.number(8), payload: d.field()}
	if d.take(checksumBytes); d.bad {
		return frame{}, false
	}
	_, ok := verifyChecksum(b[:frameOverheadBytes+len(f.payload)])
	return f, ok
}

func (h journalHeader) maxPayloadBytes() int { return h.halfBytes - frameOverheadBytes }

func frameBytes(payload []byte) int {
	return (frameOverheadBytes + len(payload) + blockBytes - 1) / blockBytes * blockBytes
}

func (j *journal) hasRoom(payload []byte) bool {
	return j.usedBytes+frameBytes(payload) <= j.halfBytes
}

// switchHalves starts to overwrite the other half. The mover must have finished with that.
func (j *journal) switchHalves() { j.half, j.usedBytes = 1-j.half, 0 }

// next returns where append will put its frame.
func (j *journal) next() framePlace {
	return framePlace{seq: j.seq + 1, offset: int64(blockBytes + j.half*j.halfBytes + j.usedBytes)}
}

// append makes payload durable with one write and one sync. There must be room for it.
func (j *journal) append(payload []byte) error {
	size := frameBytes(payload)
	buffer := j.buffer
	if size > len(buffer) {
		buffer = alignedBuffer(size)
	}
	b := order.AppendUint64(buffer[:0], j.salt)
	b = order.AppendUint64(b, j.seq+1)
	b = appendChecksum(appendField(b, payload), 0)
	clear(buffer[len(b):size])
	if _, err := j.file.WriteAt(buffer[:size], j.next().offset); err != nil {
		return err
	}
	if err := j.file.Sync(); err != nil {
		return err
	}
	j.seq++
	j.usedBytes += size
	return nil
}

// alignedBuffer returns memory that starts on a block boundary, as direct writes require.
func alignedBuffer(sizeBytes int) []byte {
	b := make([]byte, sizeBytes+blockBytes)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % blockBytes)
	return b[skip : skip+sizeBytes]
}
