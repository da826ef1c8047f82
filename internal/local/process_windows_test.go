package local

import (
	"strings"
	"testing"

	"golang.org/x/sys/windows"
)

func TestTheServiceMayWaitAndNoMore(t *testing.T) {
	const service = "S-1-5-80-1-2-3-4-5"
	entries := func() string {
		return must(windows.GetSecurityInfo(windows.CurrentProcess(), windows.SE_KERNEL_OBJECT, windows.DACL_SECURITY_INFORMATION)).String()
	}
	before := entries()
	for range 2 {
		if err := letWait(must(windows.StringToSid(service))); err != nil {
			t.Fatal(err)
		}
	}
	after := entries()
	if !strings.Contains(after, "(A;;0x100000;;;"+service+")") || strings.Count(after, "(") != strings.Count(before, "(")+1 {
		t.Errorf("the process's access list went from %s to %s", before, after)
	}
}
