package main

import (
	"bufio"
	"context"
	"io"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

// readyAddress waits for the ready line.
func readyAddress(t *testing.T, stdout io.Reader) string {
	t.Helper()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	match := regexp.MustCompile(`^ready kafka=(127\.0\.0\.1:[1-9]\d*)\n$`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the first line is %q, %v", line, err)
	}
	return match[1]
}

func TestStartupTopicsExistOnceTheReadyLineIsOut(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stdout, pipe := io.Pipe()
	arguments := []string{"--listen", "127.0.0.1:0", "--http", "off", "--data-dir", t.TempDir(), "--topic", "orders:3"}
	exited := make(chan int)
	go func() {
		code := run(ctx, cli.Process{Arguments: arguments, Stdout: pipe, Stderr: t.Output()})
		pipe.Close()
		exited <- code
	}()
	defer func() {
		stop()
		if code := <-exited; code != cli.ExitSuccess {
			t.Errorf("exit %d", code)
		}
	}()

	client, err := kgo.NewClient(kgo.SeedBrokers(readyAddress(t, stdout)), kgo.RequestRetries(0))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	if err != nil {
		t.Fatal(err)
	}
	if topics := response.Topics; len(topics) != 1 || *topics[0].Topic != "orders" || len(topics[0].Partitions) != 3 {
		t.Errorf("the topics are %+v", topics)
	}
}

func TestATakenPortIsOneSentence(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	code, stdout, stderr := runToEnd(t, nil, "--listen", taken.Addr().String(), "--http", "127.0.0.1:0", "--data-dir", t.TempDir())
	if code != cli.ExitFailure || stdout != "" || !strings.Contains(stderr, "in use") || strings.Count(stderr, "\n") != 1 {
		t.Errorf("exit %d, stdout %q, stderr %q", code, stdout, stderr)
	}
}

func TestTheReadyLineListsEveryBroker(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stdout, pipe := io.Pipe()
	exited := make(chan int)
	go func() {
		arguments := []string{"--brokers", "3", "--ephemeral", "--listen", "localhost:0", "--http", "localhost:0"}
		code := run(ctx, cli.Process{Arguments: arguments, Stdout: pipe, Stderr: t.Output()})
		pipe.Close()
		exited <- code
	}()
	line, err := bufio.NewReader(stdout).ReadString('\n')
	stop()
	if code := <-exited; code != cli.ExitSuccess || !regexp.MustCompile(`^ready kafka=(127\.0\.0\.1:\d+[, ]){3}http=127\.0\.0\.1:\d+\n$`).MatchString(line) {
		t.Errorf("exit %d after %q, %v", code, line, err)
	}
}
