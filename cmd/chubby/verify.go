package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

// verifyTimeout is the default of --timeout here. It leaves time to hash the largest tree.
const verifyTimeout = 5 * time.Minute

func init() { register(newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	return jsonFlag(&cobra.Command{
		Use:     "verify",
		GroupID: groupCell,
		Short:   "Check that every replica has the same state",
		Long: `Have every replica hash its whole state at one index of the log, and compare the hashes. The cell goes on
serving meanwhile. A replica that differs from a majority of the voters stops for good. The cell also does
this by itself; see the setting verify_every.

It exits 0 if all are the same, 1 if some differ, and 69 if some gave no answer. It needs cell version 2,
and exits 64 until every replica is upgraded.`,
		Example: "  chubby verify",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSession(func(ctx context.Context, s *client.Session) error {
				if !cmd.Flags().Changed("timeout") {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, verifyTimeout)
					defer cancel()
				}
				v, err := s.Verify(ctx)
				if err != nil {
					return err
				}
				return showVerification(cmd, v)
			})
		},
	})
}

func showVerification(cmd *cobra.Command, v *client.Verification) error {
	result := shape.VerificationOf(v)
	summary, outcome := summarize(v)
	err := show(cmd, result, func(t *table) {
		t.row(summary)
		t.row()
		t.heading("NAME", "RESULT", "HASH")
		for _, r := range result.Replicas {
			t.row(r.Name, r.Result, r.Hash)
		}
	})
	if err != nil {
		return err
	}
	return outcome
}

func summarize(v *client.Verification) (summary string, outcome error) {
	differing, silent := strings.Join(v.Differing(), ", "), strings.Join(v.Silent(), ", ")
	switch {
	case differing != "" && len(v.Agreed) == 0:
		return fmt.Sprintf("At entry %d the replicas differ, and no majority of the voters says which is right. Take a backup, and see the manual.", v.Index), exitStatus(exitNo)
	case differing != "":
		return fmt.Sprintf("At entry %d these differ from the majority, and are stopping: %s. Remove each, and join it again with an empty folder.", v.Index, differing), exitStatus(exitNo)
	case silent != "":
		return fmt.Sprintf("At entry %d no difference was found, but these gave no answer: %s.", v.Index, silent), exitStatus(exitUnreachable)
	}
	return fmt.Sprintf("At entry %d every replica has the same state.", v.Index), nil
}
