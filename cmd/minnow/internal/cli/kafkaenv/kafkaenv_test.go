package kafkaenv

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/config"
)

// translate takes variables that are separated by semicolons, and returns the
// settings that they give, likewise.
func translate(t *testing.T, environment string, options Options) (settings, notes string) {
	t.Helper()
	options.Environment = strings.Split(environment, ";")
	translation, err := Translate(options)
	if err != nil {
		t.Fatal(err)
	}
	values := make(map[string]string)
	for _, layer := range translation.Layers {
		maps.Copy(values, layer.Values)
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, name+"="+values[name])
	}
	return strings.Join(pairs, ";"), strings.Join(translation.Notes, "\n")
}

func withListeners() Options {
	return Options{Others: []config.Layer{{Values: map[string]string{"listeners": "INSIDE://:1"}}}}
}

func TestVariablesSpellKeys(t *testing.T) {
	for environment, want := range map[string]string{
		"KAFKA_NUM_PARTITIONS=3":                             "num.partitions=3",
		"KAFKA_CFG_NUM_PARTITIONS=4;KAFKA_NUM_PARTITIONS=3":  "num.partitions=4",
		"KAFKA_MINNOW_DURABILITY=os":                         "minnow.durability=os",
		"KAFKA_TLS_CLIENT_AUTH=required":                     "ssl.client.auth=required",
		"KAFKA_LOG_DIRS=":                                    "",
		"KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM=":       "ssl.endpoint.identification.algorithm=",
		"CLUSTER_ID=a;KAFKA_CLUSTER_ID=b":                    "minnow.cluster.id=a",
		"KAFKA_KRAFT_CLUSTER_ID=c":                           "minnow.cluster.id=c",
		"KAFKA_CREATE_TOPICS=a:3:1,b:1:1:compact,":           "minnow.topics=a:3:1,b:1:1:compact",
		"KAFKA_OPTS=-Djava.security.auth.login.config==/a.b": "minnow.jaas.file=/a.b",

		"KAFKA_CREATE_TOPICS_SEPARATOR= ;KAFKA_CREATE_TOPICS=a:1:1 b:2:1":         "minnow.topics=a:1:1,b:2:1",
		"KAFKA_CREATE_TOPICS=a:1:1\nb:2:1\n;KAFKA_CREATE_TOPICS_SEPARATOR=$'\\n'": "minnow.topics=a:1:1,b:2:1",
		"KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_SASL_JAAS_CONFIG=x":      "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=x",

		// These are for clients, tools and Kubernetes.
		"KAFKA_BOOTSTRAP_SERVERS=a:1;KAFKA_HOME=/opt;KAFKA_VERSION=4;PATH=/bin;NUM_PARTITIONS=2":   "",
		"KAFKA_PORT=tcp://10.0.0.1:9092;KAFKA_PORT_9092_TCP_PROTO=tcp;KAFKA_SERVICE_HOST=10.0.0.1": "",
	} {
		if got, notes := translate(t, environment, withListeners()); got != want || notes != "" {
			t.Errorf("%q gives %q and the notes %q, want %q", environment, got, notes, want)
		}
	}
}

func TestListenersAreFilledInAsTheImagesDo(t *testing.T) {
	for environment, want := range map[string]string{
		"":                                     "advertised.listeners=PLAINTEXT://localhost:9092;listeners=PLAINTEXT://:9092",
		"KAFKA_PORT=tcp://10.0.0.1:1":          "advertised.listeners=PLAINTEXT://localhost:9092;listeners=PLAINTEXT://:9092",
		"KAFKA_LISTENERS=PLAINTEXT://:1":       "listeners=PLAINTEXT://:1",
		"KAFKA_ADVERTISED_HOST_NAME=::1":       "advertised.listeners=PLAINTEXT://[::1]:9092;listeners=PLAINTEXT://:9092",
		"KAFKA_PORT=1;KAFKA_ADVERTISED_PORT=2": "advertised.listeners=PLAINTEXT://localhost:2;listeners=PLAINTEXT://:1",

		"KAFKA_ADVERTISED_LISTENERS=A://kafka:1, B://[::1]:2":         "advertised.listeners=A://kafka:1, B://[::1]:2;listeners=A://:1,B://:2",
		"KAFKA_ADVERTISED_HOST_NAME=h;KAFKA_LISTENERS=PLAINTEXT://:1": "advertised.listeners=PLAINTEXT://h:1;listeners=PLAINTEXT://:1",
	} {
		if got, notes := translate(t, environment, Options{}); got != want || notes != "" {
			t.Errorf("%q gives %q and the notes %q, want %q", environment, got, notes, want)
		}
	}
	if got, _ := translate(t, "KAFKA_ADVERTISED_LISTENERS=INSIDE://a:2", withListeners()); got != "advertised.listeners=INSIDE://a:2" {
		t.Errorf("the listeners of a file were replaced: %q", got)
	}
}

func TestWhatIsIgnoredIsNamedButNotShown(t *testing.T) {
	const environment = "KAFKA_ZOOKEEPER_CONNECT=secret;KAFKA_JMX_PORT=1;KAFKA_HEAP_OPTS=x;KAFKA_TOOLS_LOG4J_LOGLEVEL=x;KAFKA_OPTS=-Xmx1g;" +
		"CONFLUENT_METRICS_ENABLE=x;KAFKA_ENABLE_KRAFT=yes;ALLOW_PLAINTEXT_LISTENER=yes;KAFKA_CFG_NUM_PARTITONS=3;KAFKA_SASL_JAAS_CONFIG=secret;" +
		"KAFKA_ADVERTISED_HOST_NAME=h;KAFKA_LISTENER_NAME_A_B_PLAIN_SASL_JAAS_CONFIG=secret"
	const want = `ignoring variables, because Minnow needs no ZooKeeper, so this broker runs alone: KAFKA_ZOOKEEPER_CONNECT
ignoring variables, because Minnow has no JVM, JMX or Log4j: KAFKA_HEAP_OPTS, KAFKA_JMX_PORT, KAFKA_OPTS, KAFKA_TOOLS_LOG4J_LOGLEVEL
ignoring variables, because they are for a vendor's image: ALLOW_PLAINTEXT_LISTENER, CONFLUENT_METRICS_ENABLE, KAFKA_ENABLE_KRAFT
ignoring variables, because they are not settings that apply here: KAFKA_ADVERTISED_HOST_NAME, ` +
		`KAFKA_CFG_NUM_PARTITONS (did you mean KAFKA_CFG_NUM_PARTITIONS?), ` +
		`KAFKA_LISTENER_NAME_A_B_PLAIN_SASL_JAAS_CONFIG (write an underscore in a listener's name as two, and a dash as three), KAFKA_SASL_JAAS_CONFIG`
	if got, notes := translate(t, environment, withListeners()); got != "" || notes != want {
		t.Errorf("got %q and the notes\n%s\nwant\n%s", got, notes, want)
	}
}

func TestStoresAndPasswordsComeFromTheDirectoryOfSecrets(t *testing.T) {
	options := withListeners()
	options.SecretsDir = t.TempDir()
	if err := os.WriteFile(filepath.Join(options.SecretsDir, "creds"), []byte("\ufeffopen sesame\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, _ := translate(t, "KAFKA_SSL_KEYSTORE_FILENAME=k.jks;KAFKA_SSL_KEY_CREDENTIALS=creds;KAFKA_SSL_TRUSTSTORE_CREDENTIALS=creds", options)
	want := fmt.Sprintf("ssl.key.password=open sesame;ssl.keystore.location=%s;ssl.truststore.password=open sesame", filepath.Join(options.SecretsDir, "k.jks"))
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	options.Environment = []string{"KAFKA_SSL_KEYSTORE_CREDENTIALS=hunter2"}
	if _, err := Translate(options); err == nil || !strings.HasPrefix(err.Error(), "KAFKA_SSL_KEYSTORE_CREDENTIALS must name a file") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
