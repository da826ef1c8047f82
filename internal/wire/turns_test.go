package wire

import (
	"bytes"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func linksThatTakeTurns(t *testing.T) (sender, receiver *Link) {
	near, far := net.Pipe()
	sender, receiver = NewLink(near), NewLink(far)
	for _, l := range []*Link{sender, receiver} {
		l.TakeTurns()
		t.Cleanup(l.Close)
	}
	return sender, receiver
}

func TestEachStreamKeepsItsOrderAndItsBytesWhileOwnersTakeTurns(t *testing.T) {
	sender, receiver := linksThatTakeTurns(t)
	random, sent := rand.New(rand.NewPCG(1, 2)), map[uint32][][]byte{}
	const frames = 600
	for i := range frames {
		stream, edge := random.Uint32N(8), []int{1, readBufferBytes, sharedBytes, pieceBytes, 3 * pieceBytes}[random.IntN(5)]
		payload := bytes.Repeat([]byte{byte(i)}, max(0, edge+random.IntN(33)-16))
		sent[stream] = append(sent[stream], payload)
		sender.ForwardAs([]string{"", "a", "b", "c"}[stream%4], stream, payload)
	}
	for range frames {
		stream, payload, err := receiver.Receive()
		if err != nil || len(sent[stream]) == 0 || !bytes.Equal(payload, sent[stream][0]) {
			t.Fatalf("stream %d: %d bytes, %v", stream, len(payload), err)
		}
		sent[stream] = sent[stream][1:]
	}
	if sender.WaitUnsent(0); !sender.InOrder() {
		t.Error("something still counts as waiting")
	}
}

// The receiver stands for a slow network: nothing crosses until it reads.
func TestSmallMessagesPassALargeOneAndOwnersShareTheLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sender, receiver := linksThatTakeTurns(t)
		for range 8 {
			sender.ForwardAs("careless", 1, make([]byte, MaxFileBytes))
			synctest.Wait() // the first piece is under way
		}
		sender.ForwardAs("careless", 1, []byte("behind its own"))
		sender.ForwardAs("bystander", 2, make([]byte, MaxFileBytes))
		sender.ForwardAs("bystander", 3, []byte("a lock call"))
		sender.Forward(4, []byte("a KeepAlive"))
		var streams []uint32
		for range 6 {
			stream, _, _ := receiver.Receive()
			streams = append(streams, stream)
		}
		if !slices.Equal(streams[:2], []uint32{3, 4}) || !slices.Contains(streams, 2) {
			t.Errorf("the first frames are of the streams %v", streams)
		}
	})
}

func TestPiecesAreRefusedUnlessAgreed(t *testing.T) {
	if _, _, err := receiving(append(header(pieceFlag|headerBytes, 0), header(0, 1)...)).Receive(); err == nil {
		t.Fatal("a piece was taken")
	}
}

func TestBudgetClosesTheLinksThatAreNotReadAndCountsSharedDataOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 16 << 20
		closed := 0
		budget := NewBudget(limit, func(links int) { closed += links })
		link := func() (sender, receiver *Link) {
			near, far := net.Pipe()
			return budget.NewLink(near), NewLink(far)
		}
		var stopped []*Link
		file := make([]byte, MaxFileBytes)
		for range 100 {
			l, _ := link()
			l.Forward(0, file)
			stopped = append(stopped, l)
		}
		if time.Sleep(time.Second); closed != 0 || budget.Used() > 2*MaxFileBytes {
			t.Fatalf("one file takes %d bytes, and %d links were closed", budget.Used(), closed)
		}

		healthy, reader := link()
		healthy.Forward(0, make([]byte, 2*MaxFileBytes))
		for _, l := range stopped[:20] {
			l.Forward(0, make([]byte, MaxFileBytes))
		}
		synctest.Wait()
		if _, payload, err := reader.Receive(); len(payload) != 2*MaxFileBytes {
			t.Errorf("the client that reads lost its link: %v", err)
		}
		if time.Sleep(time.Second); closed == 0 || budget.Used() > limit {
			t.Errorf("%d bytes are in use, and %d links were closed", budget.Used(), closed)
		}
		for _, l := range append(stopped, healthy) {
			l.Close()
		}
		if time.Sleep(time.Second); budget.Used() != 0 {
			t.Errorf("%d bytes are still counted", budget.Used())
		}
	})
}
