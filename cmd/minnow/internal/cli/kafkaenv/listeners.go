package kafkaenv

import (
	"cmp"
	"net"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

const (
	defaultPort = "9092"
	// defaultsSource is the source shown for values that the images set by default.
	defaultsSource = "--kafka-env"
)

// listeners fills in listeners and advertised.listeners as the images do.
func (t *translator) listeners() {
	advertised, source := t.lookUp(config.AdvertisedListeners)
	bound, _ := t.lookUp(config.Listeners)
	switch {
	case advertised == "":
		t.hostAndPort(bound)
	case bound == "":
		t.set(source, string(config.Listeners), withWildcardHosts(advertised))
	}
}

// lookUp returns the effective value of a key, and where it came from.
func (t *translator) lookUp(name config.List) (text, source string) {
	for _, layer := range slices.Concat(t.Others, t.Layers) {
		if given, ok := layer.Values[string(name)]; ok {
			text, source = given, layer.Source
		}
	}
	return text, source
}

// withWildcardHosts replaces each listener's host with the wildcard. It leaves a malformed
// listener unchanged, for config.Resolve to refuse.
func withWildcardHosts(listeners string) string {
	items := strings.Split(listeners, ",")
	for i, item := range items {
		name, address, _ := strings.Cut(strings.TrimSpace(item), "://")
		if _, port, err := net.SplitHostPort(address); err == nil {
			items[i] = name + "://:" + port
		}
	}
	return strings.Join(items, ",")
}

// hostAndPort converts port, advertised.host.name and advertised.port, which predate named
// listeners. They apply to the listener named PLAINTEXT.
func (t *translator) hostAndPort(bound string) {
	port, isPlaintext := "", false
	for item := range strings.SplitSeq(bound, ",") {
		if address, ok := strings.CutPrefix(strings.ToUpper(strings.TrimSpace(item)), "PLAINTEXT://"); ok {
			port, isPlaintext = address[strings.LastIndexByte(address, ':')+1:], true
		}
	}
	fallbackHost := ""
	if bound == "" {
		given, source := t.takeKey("port")
		port, fallbackHost = cmp.Or(given, defaultPort), "localhost"
		t.set(cmp.Or(source, defaultsSource), string(config.Listeners), "PLAINTEXT://:"+port)
	} else if !isPlaintext {
		return
	}
	host, hostSource := t.takeKey("advertised.host.name")
	advertisedPort, portSource := t.takeKey("advertised.port")
	if cmp.Or(host, advertisedPort, fallbackHost) != "" {
		address := net.JoinHostPort(strings.Trim(cmp.Or(host, fallbackHost), "[]"), cmp.Or(advertisedPort, port))
		t.set(cmp.Or(hostSource, portSource, defaultsSource), string(config.AdvertisedListeners), "PLAINTEXT://"+address)
	}
}

// takeKey consumes the variable for a key that Kafka has removed.
func (t *translator) takeKey(name string) (text, source string) {
	for _, variable := range t.names() {
		if keyOf(variable) == name {
			text, source = strings.TrimSpace(t.take(variable)), variable
		}
	}
	return text, source
}
