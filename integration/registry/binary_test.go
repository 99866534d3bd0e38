package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/internal/registry/registrytest"
)

func TestTheHTTPPortRepliesAsConfluentsRegistryDoes(t *testing.T) {
	_, url := startLone(t, "--durability", "os")
	registrytest.Replay(t, http.DefaultClient, url, "../../internal/registry/testdata")
}

func TestSchemasSurviveAKillAndAreInABackup(t *testing.T) {
	broker, url := startLone(t)
	expect(t, "POST", url+"/subjects/s/versions", registration("Kept"), 200, `"id":1`)
	broker.Restart()
	expect(t, "GET", url+"/schemas/ids/1", "", 200, "Kept")

	archive, restored := filepath.Join(t.TempDir(), "backup.tar"), filepath.Join(t.TempDir(), "data")
	harness.Output(t, exec.Command(harness.MinnowBinary(t), "backup", "--url", url, archive))
	broker.Stop()
	harness.Output(t, exec.Command(harness.MinnowBinary(t), "restore", "--data-dir", restored, archive))
	_, url = startLone(t, "--data-dir", restored)
	expect(t, "GET", url+"/schemas/ids/1", "", 200, "Kept")
	expect(t, "POST", url+"/subjects/next/versions", registration("Next"), 200, `"id":2`)
}

// serve runs the binary on free ports, and returns the URLs of its HTTP port and of the registry's own.
func serve(t *testing.T, flags ...string) (main, own string) {
	t.Helper()
	main, own = harness.FreeAddress(t), harness.FreeAddress(t)
	flags = append(flags, "--ephemeral", "--listen", "127.0.0.1:0", "--http", main, "--schema-registry", own)
	if ready := harness.Start(t, exec.Command(harness.MinnowBinary(t), flags...)).AwaitLine("ready "); !strings.HasSuffix(ready, " schema-registry="+own) {
		t.Errorf("the ready line has %q", ready)
	}
	return "http://" + main, "http://" + own
}

func TestItsOwnPortServesOnlyTheRegistryAndTheResetEmptiesIt(t *testing.T) {
	main, own := serve(t)
	expect(t, "POST", own+"/subjects/s/versions", registration("R"), 200, `"id":1`)
	expect(t, "GET", main+"/subjects", "", 200, `["s"]`)
	expect(t, "GET", own+"/api/v1/topics", "", 404, `"error_code":404`)
	expect(t, "GET", own+"/", "", 200, "{}", "Accept", "text/html")
	expect(t, "GET", main+"/", "", 200, "<html", "Accept", "text/html")
	expect(t, "POST", main+"/api/v1/test/reset", "", 200, "")
	expect(t, "GET", own+"/subjects", "", 200, "[]")
}

func TestBothPortsCheckLoginsACLsHostsAndOrigins(t *testing.T) {
	main, own := serve(t, "--user", "admin:secret", "--user", "bob:secret",
		"--set", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "--set", "super.users=User:admin")
	as := func(login string) []string {
		return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(login))}
	}
	expect(t, "POST", main+"/api/v1/acls", `{"acls":[{"principal":"User:bob","operation":"write","resourceType":"topic","resourceName":"/subjects/own"}]}`,
		200, "", append(as("admin:secret"), "Content-Type", "application/json")...)
	for _, url := range []string{main, own} {
		expect(t, "GET", url+"/subjects", "", 401, `"error_code":401`)
		expect(t, "GET", url+"/subjects", "", 401, `"error_code":401`, as("bob:wrong")...)
		expect(t, "POST", url+"/subjects/own/versions", registration("Own"), 200, `"id":1`, as("bob:secret")...)
		expect(t, "POST", url+"/subjects/other/versions", registration("Other"), 403, `"error_code":40301`, as("bob:secret")...)
		expect(t, "GET", url+"/subjects", "", 421, "minnow.http.hosts", append(as("admin:secret"), "Host", "elsewhere.example")...)
		expect(t, "DELETE", url+"/subjects/own", "", 403, "another origin", append(as("admin:secret"), "Origin", "http://elsewhere.example")...)
	}
}

func TestBothPortsHaveTheTLSOfTheHTTPPort(t *testing.T) {
	certificates := t.TempDir()
	harness.Output(t, exec.Command(harness.MinnowBinary(t), "certs", "--dir", certificates))
	authority, err := os.ReadFile(filepath.Join(certificates, "ca.pem"))
	harness.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()

	main, own := serve(t, "--set", "minnow.http.tls=on", "--set", "ssl.keystore.location="+filepath.Join(certificates, "broker.pem"))
	for _, url := range []string{main, own} {
		expect(t, "GET", url+"/subjects", "", 400, "needs TLS")
		if status, reply, err := send(harness.Context(t), client, "GET", strings.Replace(url, "http:", "https:", 1)+"/subjects", ""); reply != "[]" {
			t.Errorf("%s gives %d %s, %v", url, status, reply, err)
		}
	}
}
