package local

import (
	"context"

	"golang.org/x/sys/windows"
)

// lookUpUser may wait for a domain controller, and cannot be interrupted.
func lookUpUser(_ context.Context, number string) (string, error) {
	sid, err := windows.StringToSid(number)
	if err != nil {
		return "", err
	}
	if name := nameOf(sid); name != number {
		return name, nil
	}
	return "", nil
}

// LookUpGroup returns a group in the form that Listen takes, which here is its name.
func LookUpGroup(_ context.Context, group string) (string, error) { return group, nil }
