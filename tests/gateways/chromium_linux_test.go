//go:build programs

package gateways

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"chubby/tests/cell"
)

var screenshots = flag.String("screenshots", "", "keep a picture of each view in this `folder`")

// browser is one tab of a headless Chromium, driven by the DevTools protocol over a pair of pipes. It fails the test
// if the page throws, breaks its content policy, opens a dialog, or asks any server but its own.
type browser struct {
	t       testing.TB
	base    string
	out, in *os.File
	replies *bufio.Reader
	lastID  int
	tab     string
}

func openBrowser(t testing.TB, address string) *browser {
	profile := cell.NewTool(t).TempDir()
	cmd := exec.Command("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir="+profile)
	if os.Geteuid() == 0 { // Chromium does not start as root with its sandbox
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	commands, out, err := os.Pipe()
	cell.OK(t, err)
	in, replies, err := os.Pipe()
	cell.OK(t, err)
	cmd.ExtraFiles = []*os.File{commands, replies}
	process := cell.Launch(t, cmd)
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		process.Signal(syscall.SIGTERM) // so that it ends its children before their folder goes
		process.Wait()
		out.Close()
		in.Close()
	})
	b := &browser{t: t, out: out, in: in, replies: bufio.NewReader(in)}
	b.base, _, _ = strings.Cut(address, "#")
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.tab = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		b.call(domain+".enable", object{})
	}
	b.call("Emulation.setFocusEmulationEnabled", object{"enabled": true})
	b.resize(1280, 800)
	b.call("Page.navigate", object{"url": address})
	return b
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.lastID++
	request := object{"id": b.lastID, "method": method, "params": params}
	if b.tab != "" {
		request["sessionId"] = b.tab
	}
	text, _ := json.Marshal(request)
	_, err := b.out.Write(append(text, 0))
	cell.OK(b.t, err)
	cell.OK(b.t, b.in.SetReadDeadline(time.Now().Add(cell.Patience)))
	for {
		text, err := b.replies.ReadBytes(0)
		cell.OK(b.t, err)
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error object
		}
		cell.OK(b.t, json.Unmarshal(text[:len(text)-1], &message))
		if message.ID == b.lastID {
			if message.Error != nil {
				return object{"error": message.Error} // as when the tab is between two documents
			}
			return message.Result
		}
		b.judge(message.Method, message.Params)
	}
}

func (b *browser) judge(event string, params object) {
	url, _ := at(params, "request")["url"].(string)
	entry := at(params, "entry")
	if event == "Runtime.exceptionThrown" || event == "Page.javascriptDialogOpening" ||
		entry["level"] == "error" && entry["source"] != "network" || url != "" && !strings.HasPrefix(url, b.base) {
		b.t.Errorf("%s: %v", event, params)
	}
}

func (b *browser) eval(expression string) any {
	b.t.Helper()
	return at(b.call("Runtime.evaluate", object{"expression": expression, "returnByValue": true}), "result")["value"]
}

func (b *browser) until(expression string) {
	b.t.Helper()
	cell.Eventually(b.t, expression, func() bool { return b.eval(expression) == true })
}

// shows waits until an element's visible text has all the texts.
func (b *browser) shows(selector string, texts ...string) {
	b.t.Helper()
	var shown any
	done := false
	defer func() {
		if !done {
			b.t.Logf("%s shows: %.2000v", selector, shown)
		}
	}()
	cell.Eventually(b.t, fmt.Sprintf("%q in %s", texts, selector), func() bool {
		shown = b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
		text, _ := shown.(string)
		return !slices.ContainsFunc(texts, func(wanted string) bool { return !strings.Contains(text, wanted) })
	})
	done = true
}

// visit returns once the page has taken note of the address.
func (b *browser) visit(route string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`window.visited = false; addEventListener("hashchange", () => window.visited = true, {once: true});
		history.replaceState(null, "", "#"); location.hash = %q`, route))
	b.until("window.visited")
}

func (b *browser) press(keys ...string) {
	for _, key := range keys {
		event := object{"type": "keyDown", "key": key}
		if key == "Enter" {
			event["text"], event["windowsVirtualKeyCode"] = "\r", 13
		} else if len(key) == 1 {
			event["text"] = key
		}
		b.call("Input.dispatchKeyEvent", event)
		b.call("Input.dispatchKeyEvent", object{"type": "keyUp", "key": key})
	}
}

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) prefer(scheme string) {
	b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
}

func (b *browser) shoot(name string) {
	if *screenshots != "" {
		picture, err := base64.StdEncoding.DecodeString(b.call("Page.captureScreenshot", object{})["data"].(string))
		cell.OK(b.t, errors.Join(err, os.MkdirAll(*screenshots, 0o755), os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)))
	}
}
