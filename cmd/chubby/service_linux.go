package main

import "github.com/spf13/cobra"

// serviceEntryPoints has none to add: systemd runs `chubby serve`.
func serviceEntryPoints() []*cobra.Command { return nil }
