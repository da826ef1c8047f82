//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"chubby/client"
)

// startChild runs this program as a client that can be killed or paused, and waits until it is ready.
func startChild(role string, args ...string) *process {
	p := converse(append([]string{self, "child", role}, args...)...)
	p.expect("ready")
	return p
}

func runChild(role string, args []string) {
	input := bufio.NewScanner(os.Stdin)
	switch role {
	case "hold": // SYSTEM ADDRESS PATH
		get(systems[args[0]].dial(args[1]).lock(ctx, args[2]))
		fmt.Println("ready")
		input.Scan()
	case "crowd": // SHARE
		var sh share
		must(json.Unmarshal([]byte(args[0]), &sh))
		sh.serve(input)
	case "read": // ADDRESS PATH
		session := dialChubby(args[0], true)
		get(session.read(args[1]))
		for fmt.Println("ready"); ; time.Sleep(time.Millisecond) {
			get(session.read(args[1]))
		}
	case "sessions": // ADDRESS COUNT; each line of input asks how many the master no longer knows
		sessions := make([]chubbyConn, get(strconv.Atoi(args[1])))
		spread(len(sessions), dialers, func(_, i int) { sessions[i] = dialChubby(args[0], true) })
		for fmt.Println("ready"); input.Scan(); {
			var lost atomic.Int64
			spread(len(sessions), 256, func(_, i int) {
				if _, err := sessions[i].Holders(ctx, "/bench"); errors.Is(err, client.ErrSessionExpired) {
					lost.Add(1)
				} else {
					must(err)
				}
			})
			fmt.Println("lost", lost.Load())
		}
	}
}
