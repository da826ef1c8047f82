package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() { register(newManCommand) }

// markdownEscapes keep the help's text from being read as markup on its way to a man page.
var markdownEscapes = []string{`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, ">", `\>`}

func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man DIR",
		Short:   "Write the man pages into a folder",
		Example: "  chubby man build/man",
		Hidden:  true,
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			visit(cmd.Root(), func(c *cobra.Command) { c.Long = strings.NewReplacer(markdownEscapes...).Replace(c.Long) })
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "Chubby " + version, Manual: "Chubby"}, args[0])
		},
	}
}
