//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"chubby/internal/wire"
)

const httpToken = "a-token-for-the-benchmark"

// httpSuite sets `chubby http` beside etcd's JSON gateway. Both are on the leader's host and on TCP without TLS, and
// both give reads that are never stale.
func httpSuite() {
	var contests []contest
	for _, kind := range []struct {
		name string
		size int // 0 for the files of the pool
		many int
	}{{"100 bytes", valueBytes, 64}, {"100 bytes, each file once", 0, 64}, {"1 MiB", wire.MaxFileBytes, 16}} {
		for _, clients := range []int{1, kind.many} {
			name := fmt.Sprintf("HTTP reads of %s, %d clients", kind.name, clients)
			if clients == 1 {
				name = name[:len(name)-1]
			}
			contests = append(contests, contest{newRow(name, perSecond, lead(2)), readingOverHTTP(clients, kind.size)})
		}
	}
	compete(setup{}, nil, contests, func(*cluster) {}, "zookeeper", floor)
}

// httpRead is one request as it goes on the wire, and the answer that it must get.
type httpRead struct{ request, want []byte }

// readingOverHTTP has all clients read one file of a size. With 0 they share out the pool, and no file is read twice,
// so that the gateway's cache never answers.
func readingOverHTTP(clients, size int) load {
	return func(c *cluster, length time.Duration) sample {
		address := c.master().address
		if c.name == "chubby" {
			var gateway *process
			gateway, address = startGateway(c)
			defer gateway.kill()
		}
		reads, limit := make([]httpRead, poolFiles), poolFiles/clients
		if size == 0 {
			c.fillPool()
			for i := range reads {
				reads[i] = newHTTPRead(c, address, poolPath(i), value(i))
			}
		} else {
			writer, path, data := c.connect(1)[0], freshPath(), bytes.Repeat(value(1), size/valueBytes+1)[:size]
			must(writer.write(path, data))
			writer.close()
			reads, limit = []httpRead{newHTTPRead(c, address, path, data)}, math.MaxInt
		}
		callers := make([]*httpCaller, clients)
		for i := range callers {
			conn := get(net.Dial("tcp", address))
			defer conn.Close()
			callers[i] = &httpCaller{conn: conn, in: bufio.NewReader(conn)}
		}
		var next atomic.Int64
		return drive(clients, limit, length, func(client, _ int) { callers[client].do(reads[int(next.Add(1))%len(reads)]) })
	}
}

func startGateway(c *cluster) (gateway *process, address string) {
	tokenFile, address := filepath.Join(c.dir, "token"), freeAddress()
	must(os.WriteFile(tokenFile, []byte(httpToken), 0o600))
	gateway = converse(*chubbyBinary, "--cell", c.master().local, "http", "--listen", address, "--token-file", tokenFile)
	gateway.expect("Serving")
	return gateway, address
}

func newHTTPRead(c *cluster, address, path string, data []byte) httpRead {
	var request *http.Request
	if c.name == "chubby" {
		request = get(http.NewRequest("GET", "http://"+address+"/v1/files"+path, nil))
		request.Header.Set("Authorization", "Bearer "+httpToken)
	} else {
		body := get(json.Marshal(map[string][]byte{"key": []byte(path)}))
		request, data = get(http.NewRequest("POST", "http://"+address+"/v3/kv/range", bytes.NewReader(body))), get(json.Marshal(data))
	}
	var text bytes.Buffer
	must(request.Write(&text))
	return httpRead{text.Bytes(), data}
}

// httpCaller is one connection. It shares the cores with the servers, so it does little: it only looks for the value
// in etcd's answer, where a real caller would have to decode the JSON and the base64.
type httpCaller struct {
	conn net.Conn
	in   *bufio.Reader
	body bytes.Buffer
}

func (h *httpCaller) do(read httpRead) {
	get(h.conn.Write(read.request))
	response := get(http.ReadResponse(h.in, nil))
	h.body.Reset()
	get(io.Copy(&h.body, response.Body))
	if bytes.Equal(h.body.Bytes(), read.want) {
		return
	}
	if _, encoded, _ := bytes.Cut(h.body.Bytes(), []byte(`"value":`)); !bytes.HasPrefix(bytes.TrimSpace(encoded), read.want) {
		fail("%.60q gave %s: %.200q", read.request, response.Status, h.body.Bytes())
	}
}
