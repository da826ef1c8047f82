//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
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
		get(serviceNamed(args[0]).dial(args[1]).lock(ctx, args[2]))
		fmt.Println("ready")
		input.Scan()
	case "lead": // ADDRESS PATH NOTE
		get(dialChubby(args[0], true).Lock(ctx, args[1], client.LockOptions{Note: []byte(args[2])}))
		fmt.Println("ready")
		input.Scan()
	case "crowd": // SHARE
		var sh share
		must(json.Unmarshal([]byte(args[0]), &sh))
		sh.serve(input)
	case "floor-leader": // ADDRESS FOLLOWER...
		serveFloorLeader(args[0], args[1:])
	case "floor-follower": // ADDRESS FILE
		serveFloorFollower(args[0], args[1])
	case "agents":
		serveAgents(input)
	case "read": // ADDRESS PATH
		session := dialChubby(args[0], true)
		get(session.read(args[1]))
		for fmt.Println("ready"); ; time.Sleep(time.Millisecond) {
			get(session.read(args[1]))
		}
	}
}
