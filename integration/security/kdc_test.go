package security

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

const realm = "MINNOW.TEST"

// krb5Config serves both the KDC and its clients. They talk TCP on loopback, and ask DNS nothing.
const krb5Config = `
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
  qualify_shortname = ""
  udp_preference_limit = 1
[kdcdefaults]
  kdc_listen = 127.0.0.1:0
  kdc_tcp_listen = {address}
[realms]
  {realm} = {
    kdc = {address}
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
  }
[domain_realm]
  localhost = {realm}
[logging]
  default = STDERR
`

// kdc is a running MIT Kerberos key distribution center.
type kdc struct {
	t         *testing.T
	directory string
	config    string
}

// startKDC starts a KDC in which each of principals has a keytab.
func startKDC(t *testing.T, principals ...string) *kdc {
	t.Helper()
	k, address := &kdc{t: t, directory: t.TempDir()}, harness.FreeAddress(t)
	k.config = writeFile(t, "krb5.conf", strings.NewReplacer("{realm}", realm, "{address}", address, "{directory}", k.directory).Replace(krb5Config))
	harness.Output(t, k.command("kdb5_util", "create", "-s", "-P", "master password"))
	for _, principal := range principals {
		harness.Output(t, k.command("kadmin.local", "add_principal", "-randkey", principal))
		harness.Output(t, k.command("kadmin.local", "ktadd", "-k", k.keytab(principal), principal))
	}
	harness.Start(t, k.command("krb5kdc", "-n")).Await(func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
	return k
}

func (k *kdc) keytab(principal string) string {
	return filepath.Join(k.directory, strings.ReplaceAll(principal, "/", "-")+".keytab")
}

// jaas returns the login of principal, for a broker or a Java client.
func (k *kdc) jaas(principal string) string {
	return fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal=%q;",
		k.keytab(principal), principal+"@"+realm)
}

// login returns the environment in which a program has principal's ticket.
func (k *kdc) login(principal string) []string {
	k.t.Helper()
	kinit := k.command("kinit", "-k", "-t", k.keytab(principal), principal)
	kinit.Env = append(kinit.Env, "KRB5CCNAME=FILE:"+filepath.Join(k.directory, principal+".tickets"))
	harness.Output(k.t, kinit)
	return kinit.Env
}

func (k *kdc) command(name string, arguments ...string) *exec.Cmd {
	k.t.Helper()
	command := harness.Program(k.t, name,
		"MIT Kerberos (apt-get install krb5-kdc krb5-admin-server libsasl2-modules-gssapi-mit), and put /usr/sbin on PATH", arguments...)
	command.Env = append(os.Environ(), "KRB5_CONFIG="+k.config, "KRB5_KDC_PROFILE="+k.config)
	return command
}
