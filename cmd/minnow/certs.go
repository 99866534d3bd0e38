package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"

	"github.com/minnow/minnow/internal/auth/localca"
)

const certsUsage = `Usage: minnow certs [FLAGS]

Makes a certificate authority, and certificates for a broker and its clients, for
trying out TLS. Files that exist are kept, so run it again to add a client.

Flags:
`

// certs writes a local authority's files, and says how to use them.
func certs(_ context.Context, p process) error {
	flags := pflag.NewFlagSet("certs", pflag.ContinueOnError)
	directory := flags.String("dir", "minnow-certs", "write to `DIR`")
	hosts := flags.StringArray("host", nil, "a further `NAME` or address of the broker, besides localhost; repeatable")
	clients := flags.StringArray("client", []string{"client"}, "make a certificate for the user CN=`NAME`; repeatable")
	days := flags.Int("days", 365, "make certificates that last `N` days")
	if err := parseFlags(flags, p, certsUsage); err != nil {
		return err
	}
	if *days < 1 || *days > localca.MaxDays {
		return usagef("--days is %d, but must be from 1 to %d", *days, localca.MaxDays)
	}
	wish := localca.Wish{Hosts: *hosts, Clients: *clients, Lifetime: time.Duration(*days) * 24 * time.Hour}
	if err := wish.Check(); err != nil {
		return usageError{err}
	}
	if err := os.MkdirAll(*directory, 0o700); err != nil {
		return err
	}
	files, err := localca.Write(*directory, wish)
	for _, file := range files {
		fmt.Fprintf(p.stdout, "%-6s %s\n", map[bool]string{true: "made", false: "kept"}[file.IsNew], filepath.Join(*directory, file.Name))
	}
	if err == nil {
		fmt.Fprintf(p.stdout, "\nServe with: minnow --set listeners=SSL://localhost:9093 --set ssl.keystore.location=%s\n",
			filepath.Join(*directory, localca.BrokerFile))
	}
	return err
}
