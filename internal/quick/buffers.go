package quick

import (
	"io"
	"net"
)

// WriteBuffers writes several runs of bytes, in one system call if w is a socket. Package net can do that only for its
// own types, so a type that wraps a connection passes this on with a method of the same name.
func WriteBuffers(w io.Writer, buffers net.Buffers) error {
	if wrapper, ok := w.(interface{ WriteBuffers(net.Buffers) error }); ok {
		return wrapper.WriteBuffers(buffers)
	}
	_, err := buffers.WriteTo(w)
	return err
}
