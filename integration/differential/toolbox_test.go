package differential

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/differential/transcript"
	"github.com/minnow/minnow/integration/harness"
)

// toolbox is a JVM that runs Kafka's tools, one at a time.
type toolbox struct {
	directory string

	mutex    sync.Mutex
	commands io.Writer
	answers  *os.File
	reader   *bufio.Reader
}

func newToolbox(t *testing.T) *toolbox {
	t.Helper()
	command := harness.Java(t, []string{harness.CompileJava(t, filepath.Join("testdata", "Toolbox.java"))}, "Toolbox")
	command.Env = append(os.Environ(), "JAVA_TOOL_OPTIONS=-Dorg.slf4j.simpleLogger.log.org=off -Duser.timezone=UTC")
	commands, err := command.StdinPipe()
	harness.Must(t, err)
	answers, output, err := os.Pipe()
	harness.Must(t, err)
	t.Cleanup(func() { _ = answers.Close() })
	command.Stdout = output
	harness.Start(t, command)
	harness.Must(t, output.Close())
	return &toolbox{directory: t.TempDir(), commands: commands, answers: answers, reader: bufio.NewReader(answers)}
}

func (b *toolbox) run(class, input string, arguments []string) (result transcript.ToolResult, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	fields := append([]string{class, input}, arguments...)
	for i, field := range fields {
		fields[i] = base64.StdEncoding.EncodeToString([]byte(field))
	}
	if _, err := fmt.Fprintln(b.commands, strings.Join(fields, " ")); err != nil {
		return result, err
	}
	_ = b.answers.SetReadDeadline(time.Now().Add(harness.WaitTimeout))
	line, err := b.reader.ReadString('\n')
	if err != nil {
		_ = b.answers.Close() // A late answer would be taken for the next tool's.
		return result, err
	}
	fields = strings.Split(strings.TrimSuffix(line, "\n"), " ")
	for i, target := range []*string{&result.ExitCode, &result.Stdout, &result.Stderr} {
		decoded, err := base64.StdEncoding.DecodeString(fields[i])
		if err != nil {
			return result, err
		}
		*target = string(decoded)
	}
	return result, nil
}

// toolOption adjusts how a tool is run, or how its output is read.
type toolOption func(*toolCall)

type toolCall struct {
	input   string
	reading transcript.Reading
}

func typing(input string) toolOption { return func(call *toolCall) { call.input = input } }

// inAnyOrder is for a tool that prints from a hash table.
func inAnyOrder(call *toolCall) { call.reading.AnyOrder = true }

// hiding masks the groups of a pattern, for ids and times that only their column gives away.
func hiding(pattern string) toolOption {
	return func(call *toolCall) { call.reading.Hide = append(call.reading.Hide, pattern) }
}

// tool makes a run of one of Kafka's tools a step of the comparison, and returns
// its output. In the command, ~ stands for the run's prefix, and @ for the
// option that names the broker, which otherwise comes first.
func (s *session) tool(command string, options ...toolOption) string {
	s.awaitNewTopics()
	var call toolCall
	for _, option := range options {
		option(&call)
	}
	words := strings.Fields(strings.ReplaceAll(command, "~", s.prefix))
	name, arguments := words[0], words[1:]
	server := []string{"--bootstrap-server", s.address}
	if at := slices.Index(arguments, "@"); at >= 0 {
		arguments = slices.Replace(arguments, at, at+1, server...)
	} else if name != "dump-log" {
		arguments = append(server, arguments...)
	}
	result, err := s.toolbox.run(harness.ToolClass(name), call.input, arguments)
	if err != nil {
		s.giveUp("kafka-%s: %w", command, err)
	}
	s.steps = append(s.steps, step{
		source: scenarioLine(), request: "kafka-" + command, reply: s.normaliser.Tool("kafka-"+name, result, call.reading),
	})
	s.catchUp()
	return result.Stdout
}

// file writes a tool's input, with ~ for the run's prefix, and returns its path.
func (s *session) file(content string) string {
	file, err := os.CreateTemp(s.toolbox.directory, "input")
	if err != nil {
		s.giveUp("%w", err)
	}
	defer file.Close()
	if _, err := file.WriteString(strings.ReplaceAll(content, "~", s.prefix)); err != nil {
		s.giveUp("%w", err)
	}
	return file.Name()
}
