package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// version is stamped by the linker.
var version = "dev"

func init() { register(newVersionCommand) }

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  chubby version",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println("chubby", version)
			return err
		},
	}
}
