package driver

import (
	"errors"
	"io"
	"testing"
	"time"
)

func TestDriverThatIsKilledWhileItWritesGivesNoHalfReply(t *testing.T) {
	replies, output := io.Pipe()
	conn := NewConn(io.Discard, replies)
	first, second := conn.Send(Request{Do: "session.write"}), conn.Send(Request{Do: "session.write"})
	_, _ = io.WriteString(output, "2 0 30 40 generation=12\n1 0 10 50 generation=1")
	output.Close()

	if reply, err := first.Wait(time.Minute); !errors.Is(err, ErrEnded) {
		t.Errorf("half a line gives %+v, %v", reply, err)
	}
	if reply, err := second.Wait(time.Minute); err != nil || reply.Begin != 30 || reply.End != 40 || reply.Number("generation") != 12 {
		t.Errorf("the whole line before it gives %+v, %v", reply, err)
	}
}
