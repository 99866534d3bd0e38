package monitoring

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/integration/harness"
)

// slowly spaces out a check that starts a process, which would otherwise starve the clients.
func slowly(check func() error) func() error {
	ticks := time.Tick(500 * time.Millisecond)
	return func() error {
		<-ticks
		return check()
	}
}

// awaitFindings waits until `minnow doctor` has one finding of a kind for each client id. Any other fails the test.
func awaitFindings(t *testing.T, kafka, kind string, clients ...string) {
	t.Helper()
	harness.Eventually(t, slowly(func() error {
		result := harness.Run(t, exec.Command(harness.MinnowBinary(t), "doctor", "--json", "--bootstrap", kafka))
		var found report.Findings
		if err := json.Unmarshal([]byte(result.Stdout), &found); err != nil || result.ExitCode != min(len(found.Findings), 1) {
			t.Fatalf("%+v", result)
		}
		missing := slices.Clone(clients)
		for _, finding := range found.Findings {
			if finding.Kind != kind || !slices.Contains(clients, finding.ClientID) {
				t.Fatalf("the doctor also found %+v", finding)
			}
			missing = slices.DeleteFunc(missing, func(id string) bool { return id == finding.ClientID })
		}
		if len(missing) > 0 {
			return fmt.Errorf("the doctor does not name %v", missing)
		}
		return nil
	}))
}

func kcat(t *testing.T, kafka, id string, arguments ...string) *exec.Cmd {
	return harness.Kcat(t, append([]string{"-b", kafka, "-X", "client.id=" + id}, arguments...)...)
}

// restarting starts a client anew every 10 s. On a busy machine, one stranded librdkafka 2.16 in about
// thirty loses a race in its return to the bootstrap address, and no broker hears from it again.
func restarting(t *testing.T, kafka, part string) *exec.Cmd {
	return harness.Python(t, append([]string{"testdata/confluent.py", kafka, part}, slices.Repeat([]string{"10"}, 18)...)...)
}

func TestStrandedClientsAreToldFromHealthChecks(t *testing.T) {
	t.Parallel()
	kafka, _ := serve(t, "--topic", "orders", "--advertise", harness.FreeAddress(t))
	checks := harness.Start(t, harness.Python(t, "testdata/confluent.py", kafka, "python-checks"))
	stranded := map[string]*exec.Cmd{
		"kcat-producer":   withInput(kcat(t, kafka, "kcat-producer", "-P", "-t", "orders"), "value\n"),
		"kcat-consumer":   kcat(t, kafka, "kcat-consumer", "-C", "-t", "orders"),
		"kcat-group":      kcat(t, kafka, "kcat-group", "-G", "billing", "orders"),
		"python-producer": restarting(t, kafka, "python-producer"),
		"python-group":    restarting(t, kafka, "python-group"),
		"console-producer": withInput(
			harness.Tool(t, "console-producer", "--bootstrap-server", kafka, "--topic", "orders"), "value\n"),
		"kafkajs": harness.Node(t, "-e", `const producer = new (require("kafkajs").Kafka)({brokers: [process.argv[1]]}).producer()
			producer.connect().then(() => producer.send({topic: "orders", messages: [{value: "value"}]}))`, kafka),
	}
	var ids []string
	for id, command := range stranded {
		ids = append(ids, id)
		harness.Start(t, command)
	}
	checks.Await(slowly(func() error {
		harness.Output(t, kcat(t, kafka, "kcat-checks", "-L", "-t", "orders"))
		if rounds := strings.Count(checks.Stdout(), "checked"); rounds < 5 {
			return fmt.Errorf("there have been %d health checks", rounds)
		}
		return nil
	}))
	awaitFindings(t, kafka, report.UnreachableAddress, ids...)
}

func TestGroupsOnTheirDefaultsAreFoundToStartAtTheEnd(t *testing.T) {
	t.Parallel()
	kafka, _ := serve(t, "--topic", "orders:3")
	produce := func() { harness.Output(t, withInput(kcat(t, kafka, "till", "-P", "-t", "orders"), "one\ntwo\n")) }
	produce()
	harness.Start(t, kcat(t, kafka, "kcat-earliest", "-G", "auditors", "-X", "auto.offset.reset=earliest", "orders"))
	harness.Start(t, kcat(t, kafka, "kcat-tail", "-C", "-t", "orders", "-o", "end"))
	harness.Start(t, harness.Python(t, "testdata/confluent.py", kafka, "python-group"))
	java := harness.Start(t, harness.Tool(t, "console-consumer", "--bootstrap-server", kafka, "--topic", "orders"))
	awaitFindings(t, kafka, report.StartedAtEnd, "python-group", "console-consumer")

	produce()
	java.AwaitLine("two")
	harness.Eventually(t, slowly(func() error {
		if result := harness.Run(t, exec.Command(harness.MinnowBinary(t), "doctor", "--bootstrap", kafka)); result.ExitCode != 0 {
			return fmt.Errorf("%+v", result)
		}
		return nil
	}))
}
