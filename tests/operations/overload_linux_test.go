package operations

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

const (
	demandMiB    = 4096 // of answers that clients ask for and do not read
	maxMemoryMiB = 500
)

// overload runs a faulty client by each way into a cell, beside sessions that must not suffer.
func overload(t *testing.T, fault func(t *testing.T, c *cell.Cell, address string)) {
	t.Parallel()
	for name, address := range map[string]func(*cell.Cell) string{
		"port":            func(c *cell.Cell) string { return c.Member("r1").Address },
		"master's socket": func(c *cell.Cell) string { return c.Member("r1").Socket },
		"agent's socket":  func(c *cell.Cell) string { return c.Member("a1").Socket },
	} {
		t.Run(name, func(t *testing.T) {
			c := cell.Start(t, cell.Options{Replicas: 1, Agents: 1, NoRace: true})
			l := startLoad(t, everywhere(c, client.Options{})...)
			fault(t, c, address(c))
			l.advances()
			cell.Write(t, cell.Connect(t, client.Options{Cell: address(c), Credentials: c.Credentials}), "/newcomer", "")
			l.finish()
			for _, m := range c.Members {
				peak, err := m.Process().PeakMemoryMiB()
				cell.OK(t, err)
				t.Logf("%s used up to %d MiB", m.Name, peak)
				cell.Expect(t, peak <= maxMemoryMiB, "that is more than %d", maxMemoryMiB)
			}
		})
	}
}

func frame(t *testing.T, m *wire.ClientMessage) []byte {
	payload, err := m.MarshalVT()
	cell.OK(t, err)
	return append(header(len(payload)), payload...)
}

func header(size int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(size)<<32) }

func TestFloodingClientIsPushedBack(t *testing.T) {
	overload(t, func(t *testing.T, c *cell.Cell, address string) {
		// A reader that has gone silent holds up writes to its file for a second, so they pile up.
		reader := cell.DialRaw(t, c.Member("r1").Address, c.Credentials)
		reader.Attach(cell.NewHello())
		reader.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_RenewCache{RenewCache: &wire.Renew{Stamp: 1}}})
		reader.Await(func(m *wire.ServerMessage) bool { return m.GetCacheRenewal() != nil })
		reader.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: &wire.Query{Id: 1, Path: "/flood", Leased: true}}})
		reader.Await(func(m *wire.ServerMessage) bool { return m.GetAnswer() != nil })

		raw := cell.DialRaw(t, address, c.Credentials)
		raw.Attach(cell.NewHello())
		raw.WaitUnsent(0)
		var answered atomic.Int32
		go func() {
			for _, _, err := raw.Receive(); err == nil; _, _, err = raw.Receive() {
				answered.Add(1)
			}
		}()
		step := &wire.Step{Kind: wire.Step_WRITE, Path: "/flood", Data: make([]byte, 1<<20)}
		const maxTakenMiB = 2 * wire.MaxQueuedBytes >> 20 // the kernel's buffers take some too
		for sent := range int32(maxTakenMiB + 16) {
			command := &wire.Command{Seq: uint64(sent) + 1, Op: &wire.Command_Edit{Edit: &wire.Edit{Steps: []*wire.Step{step}}}}
			_, err := raw.Conn.Write(frame(t, &wire.ClientMessage{Body: &wire.ClientMessage_Command{Command: command}}))
			cell.OK(t, err)
			cell.Expect(t, sent-answered.Load() <= maxTakenMiB, "the cell has taken %d MiB that it has not answered", sent-answered.Load())
		}
		raw.Close()
	})
}

func TestClientsThatNeverReadCostBoundedMemory(t *testing.T) {
	overload(t, func(t *testing.T, c *cell.Cell, address string) {
		s := c.Connect(long)
		cell.Write(t, s, "/big", strings.Repeat("x", wire.MaxFileBytes))
		const clients = demandMiB / wire.QueryWindow
		for i := range clients {
			raw := cell.DialRaw(t, address, c.Credentials)
			raw.Attach(cell.NewHello())
			for id := range uint64(wire.QueryWindow) {
				raw.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Query{Query: &wire.Query{Id: id + 1, Path: "/big", Leased: i%2 == 0}}})
			}
			raw.Post(&wire.Command{Seq: 1, Op: &wire.Command_Acquire{Acquire: &wire.Acquire{Path: "/asked", Shared: true}}})
		}
		cell.Eventually(t, "the master to have heard it all", func() bool {
			holders, err := s.Holders(cell.Context(t), "/asked")
			return err == nil && len(holders) == clients
		})
	})
}

func TestEndlessConnectionsAreClosedAndCostLittle(t *testing.T) {
	overload(t, func(t *testing.T, _ *cell.Cell, address string) {
		const count = 5000                                     // more than a daemon keeps waiting
		network, opening := "tcp", []byte{0x16, 3, 1, 0x3f, 0} // each promises far more than it sends
		if path, ok := strings.CutPrefix(address, "unix:"); ok {
			network, address, opening = "unix", path, header(wire.MaxFrameBytes)
		}
		conns := make([]net.Conn, count)
		for i := range conns {
			cell.Eventually(t, "a place in the listener's queue", func() bool {
				var err error
				conns[i], err = net.Dial(network, address)
				return err == nil
			})
			t.Cleanup(func() { conns[i].Close() })
			_, _ = conns[i].Write(opening) // it may have been closed already
		}
		cell.OK(t, conns[0].SetReadDeadline(time.Now().Add(cell.Patience)))
		_, err := io.Copy(io.Discard, conns[0])
		cell.Expect(t, !errors.Is(err, os.ErrDeadlineExceeded), "the oldest connection is still open")
	})
}
