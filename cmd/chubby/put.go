package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newPutCommand) }

func newPutCommand() *cobra.Command {
	var options client.WriteOptions
	cmd := &cobra.Command{
		Use:     "put PATH [VALUE]",
		GroupID: groupFiles,
		Short:   "Write a file, from standard input if there is no value",
		Long: `Write a file. With no value, or with -, the contents come from standard input.
A value straight after -- is stored as it is, even if it is - or looks like a flag.`,
		Example: `  chubby put /app/mode primary
  chubby put /app/config < config.toml
  chubby put /app/offset -- -1
  chubby put --if-generation 0 /app/id "$(hostname)"`,
		Args:              arguments(1, 2),
		ValidArgsFunction: completePath,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := wire.CleanPath(args[0]); err != nil {
				return err
			}
			data, err := valueToPut(args[1:], cmd.ArgsLenAtDash() == 1)
			if err != nil {
				return err
			}
			return withSession(func(ctx context.Context, s *client.Session) error {
				stat, err := s.Write(ctx, args[0], data, options)
				if err != nil {
					return err
				}
				return show(cmd, shape.StatOf(stat), func(*table) {})
			})
		},
	}
	cmd.SetFlagErrorFunc(suggestDashes)
	conditionFlags(cmd, &options.IfGeneration, &options.Sequencer)
	return jsonFlag(cmd)
}

// suggestDashes helps with a value that was taken for a flag, such as -1 or a PEM file's first line.
func suggestDashes(_ *cobra.Command, err error) error {
	if text := err.Error(); strings.HasPrefix(text, "unknown ") || strings.HasPrefix(text, "bad flag syntax") {
		return fmt.Errorf("%w; a value that begins with a dash needs -- before it, as in: chubby put PATH -- -1", err)
	}
	return err
}

func valueToPut(args []string, literal bool) ([]byte, error) {
	if len(args) > 0 && (literal || args[0] != "-") {
		return []byte(args[0]), nil
	}
	if isTerminal(os.Stdin) {
		notef("reading the contents from the terminal, up to the end of input")
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, wire.MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read standard input: %w", err)
	}
	if len(data) > wire.MaxFileBytes {
		return nil, wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the input is over a file's limit of %d bytes; split it, or store it elsewhere and put its address here", wire.MaxFileBytes)
	}
	return data, nil
}
