package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/security/localca"
)

func certsCommand(p cli.Process) *cobra.Command {
	command := &cobra.Command{
		Use:   "certs",
		Short: "make an authority and certificates for trying out TLS",
		Long: `Makes a certificate authority, and certificates for a broker and its clients, for
trying out TLS. Files that exist are kept, so run it again to add a client.`,
		Args: cli.Arguments(),
	}
	flags := command.Flags()
	directory := flags.String("dir", "minnow-certs", "write to `DIR`")
	hosts := flags.StringArray("host", nil, "a further `NAME` or address of the broker, besides localhost; repeatable")
	clients := flags.StringArray("client", []string{"client"}, "make a certificate for the user CN=`NAME`; repeatable")
	days := flags.Int("days", 365, "make certificates that last `N` days")
	command.RunE = func(*cobra.Command, []string) error {
		if *days < 1 || *days > localca.MaxDays {
			return cli.Usagef("--days is %d, but must be from 1 to %d", *days, localca.MaxDays)
		}
		return certs(p, *directory, localca.Request{Hosts: *hosts, Clients: *clients, Lifetime: time.Duration(*days) * 24 * time.Hour})
	}
	return command
}

// certs writes a local authority's files, and says how to use them.
func certs(p cli.Process, directory string, request localca.Request) error {
	if err := request.Check(); err != nil {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	files, err := localca.Write(directory, request)
	for _, file := range files {
		fmt.Fprintf(p.Stdout, "%-6s %s\n", map[bool]string{true: "made", false: "kept"}[file.IsNew], filepath.Join(directory, file.Name))
	}
	if err == nil {
		fmt.Fprintf(p.Stdout, "\nServe with: minnow --set listeners=SSL://localhost:9093 --set ssl.keystore.location=%s\n",
			filepath.Join(directory, localca.BrokerFile))
	}
	return err
}
