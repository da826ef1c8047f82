package local

import (
	"testing"

	"golang.org/x/sys/windows"
)

func TestAGroupIsNeverTheComputer(t *testing.T) {
	computer, err := windows.ComputerName()
	if err != nil {
		t.Fatal(err)
	}
	if listener, err := Listen("pipe:"+t.Name(), computer); err == nil {
		listener.Close()
		t.Errorf("the computer %s was taken for a group", computer)
	}
	if sid, err := lookupGroup("Administrators"); err != nil || !sid.IsWellKnown(windows.WinBuiltinAdministratorsSid) {
		t.Errorf("a built-in group gives %v, %v", sid, err)
	}
}
