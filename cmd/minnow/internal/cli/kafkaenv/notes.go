package kafkaenv

import (
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

// warnOfUnused adds warnings about the variables that gave no setting.
func (t *translator) warnOfUnused() {
	var zooKeeper, java, vendor, unknown []string
	for _, variable := range t.names() {
		name := keyOf(variable)
		switch {
		case isForClients(name):
		case strings.HasPrefix(name, "zookeeper."):
			zooKeeper = append(zooKeeper, variable)
		case isForJava(name), variable == "JMX_PORT":
			java = append(java, variable)
		case isForVendor(name), strings.HasPrefix(variable, "CONFLUENT_"), variable == "ALLOW_PLAINTEXT_LISTENER":
			vendor = append(vendor, variable)
		case name != "":
			unknown = append(unknown, variable+hintFor(variable, name))
		}
	}
	zooKeeperReason := "Minnow needs no ZooKeeper"
	if voters, _ := t.lookUp(config.ControllerQuorumVoters); voters == "" {
		zooKeeperReason += ", so this broker runs alone"
	}
	t.note(zooKeeperReason, zooKeeper)
	t.note("Minnow has no JVM, JMX or Log4j", java)
	t.note("they are for a vendor's image", vendor)
	t.note("they are not settings that apply here", unknown)
}

func (t *translator) note(reason string, variables []string) {
	if len(variables) > 0 {
		t.Notes = append(t.Notes, fmt.Sprintf("ignoring variables, because %s: %s", reason, strings.Join(variables, ", ")))
	}
}

func hintFor(variable, name string) string {
	if strings.HasPrefix(name, "listener.name.") {
		return " (write an underscore in a listener's name as two, and a dash as three)"
	}
	if match := config.MisspeltBrokerKey(name); match != "" {
		if strings.HasPrefix(variable, bitnamiPrefix) {
			return " (did you mean " + variableOf(bitnamiPrefix, match) + "?)"
		}
		return " (did you mean " + variableOf(prefix, match) + "?)"
	}
	return ""
}

// isForClients reports whether a variable is obviously meant for a client or a tool, and so
// needs no warning.
func isForClients(name string) bool {
	return slices.Contains([]string{"bootstrap.servers", "bootstrap.server", "brokers", "home", "version"}, name)
}

func isForJava(name string) bool {
	return name == "opts" || strings.HasSuffix(name, ".opts") || strings.HasPrefix(name, "jmx.") || strings.Contains(name, "log4j")
}

func isForVendor(name string) bool {
	return strings.HasPrefix(name, "confluent.") || name == "enable.kraft"
}
