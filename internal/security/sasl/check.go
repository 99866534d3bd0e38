package sasl

import (
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"strconv"
	"strings"
)

// CheckPassword checks a password that arrived by another protocol, such as HTTP. It runs a
// PLAIN or SCRAM conversation, acting as the client.
func CheckPassword(ctx context.Context, mechanism string, server Conversation, user, password string) (Step, error) {
	if mechanism == Plain {
		return server(ctx, []byte("\x00"+user+"\x00"+password))
	}
	client := &scramLogin{newHash: hashOf(mechanism)}
	const header = "n,,"
	first := "n=" + strings.NewReplacer("=", "=3D", ",", "=2C").Replace(user) + ",r=" + rand.Text()
	step, err := server(ctx, []byte(header+first))
	if err != nil {
		return Step{}, err
	}
	challenge, err := attributes(string(step.Challenge), "rsi")
	if err != nil {
		return Step{}, err
	}
	salt, _ := base64.StdEncoding.DecodeString(challenge[1])
	iterations, _ := strconv.Atoi(challenge[2])
	salted, err := pbkdf2.Key(client.newHash, password, salt, iterations, client.newHash().Size())
	if err != nil {
		return Step{}, err
	}
	final := "c=" + base64.StdEncoding.EncodeToString([]byte(header)) + ",r=" + challenge[0]
	proof := client.mac(salted, "Client Key")
	subtle.XORBytes(proof, proof, client.mac(client.hash(proof), first+","+string(step.Challenge)+","+final))
	return server(ctx, []byte(final+",p="+base64.StdEncoding.EncodeToString(proof)))
}

// CheckToken checks a bearer token. It runs an OAUTHBEARER conversation, acting as the client.
func CheckToken(ctx context.Context, server Conversation, token string) (Step, error) {
	step, err := server(ctx, []byte("n,,\x01auth=Bearer "+token+"\x01\x01"))
	if err == nil && step.User == "" {
		return server(ctx, []byte("\x01")) // Acknowledge the error challenge, to get the error.
	}
	return step, err
}
