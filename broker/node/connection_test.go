package node_test

import (
	"encoding/binary"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

func framed(frame string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(frame)))) + frame
}

func TestBadBytesCloseOnlyTheirConnectionAndNameTheCause(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	bystander := b.Dial()
	for cause, bytes := range map[string]string{
		"an HTTP request":         "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
		"a TLS handshake":         "\x16\x03\x01\x00\xf5\x01\x00\x00\xf1\x03\x03",
		"over the limit of 1048":  "\x7f\x00\x00\x00\x00\x00",
		"over the limit of 2621":  "\x00\x10\x00\x00\x00\x12",
		"no API with the key 999": framed("\x03\xe7\x00\x00\x00\x00\x00\x01\xff\xff"),
		"LeaderAndISR is not":     framed("\x00\x04\x00\x00\x00\x00\x00\x01\xff\xff"),
		"Metadata v99 is not":     framed("\x00\x03\x00\x63\x00\x00\x00\x01\xff\xff"),
		"Metadata v1 request is":  framed("\x00\x03\x00\x01\x00\x00\x00\x01\xff\xff\x00\x00\x00\x05"),
		"inside its header":       framed("\x00\x03\x00\x01\x00\x00\x00\x01\x00\x09"),
		"ended after 3 of":        "\x00\x00\x00\x20\x00\x03\x00",
	} {
		w := b.Dial()
		if _, err := w.Write([]byte(bytes)); err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(cause, "ended") {
			_ = w.Conn.(*net.TCPConn).CloseWrite()
		}
		w.WantClosed()
		nodetest.Eventually(t, "the log says "+cause, func() bool { return strings.Contains(b.Log.String(), cause) })
		bystander.MustProduce("t", 0, "still served")
	}
}

// librdkafka sends three bytes too many when it asks for all topics.
func TestBytesAfterARequestAreIgnored(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	if _, err := w.Write([]byte(framed("\x00\x03\x00\x09\x00\x00\x00\x01\xff\xff\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"))); err != nil {
		t.Fatal(err)
	}
	if topics := nodetest.Answer[*kmsg.MetadataResponse](w, nodetest.MetadataRequest(9)).Topics; len(topics) != 1 {
		t.Fatalf("got %+v", topics)
	}
}

func TestClientThatHasFinishedSendingStillGetsItsAnswer(t *testing.T) {
	w := nodetest.Start(t).Dial()
	request := &kmsg.ApiVersionsRequest{}
	w.Send(request)
	_ = w.Conn.(*net.TCPConn).CloseWrite()
	nodetest.WantCode(t, nodetest.Answer[*kmsg.ApiVersionsResponse](w, request).ErrorCode, errcode.None)
	w.WantClosed()
}

func TestIdleConnectionIsClosedButAWaitingOneIsNot(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t", "connections.max.idle.ms", "500")
	consumer, request := b.Dial(), nodetest.Waiting(nodetest.FetchRequest("t", 0))
	consumer.Send(request)
	b.Dial().WantClosed()
	b.Dial().MustProduce("t", 0, "v")
	if result := nodetest.Answer[*kmsg.FetchResponse](consumer, request).Topics[0].Partitions[0]; result.HighWatermark != 1 {
		t.Fatalf("got %+v", result)
	}
	consumer.WantClosed()
}

func TestDisconnectEndsAParkedRequestAndFreesItsPlace(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t", "max.connections", "1")
	first, probe := b.Dial(), &kmsg.ApiVersionsRequest{}
	nodetest.Ask[kmsg.Response](first, probe)
	first.Send(nodetest.Waiting(nodetest.FetchRequest("t", 0)))
	b.Dial().WantClosed()
	_ = first.Close()
	nodetest.Eventually(t, "another client is served", func() bool {
		w := b.Dial()
		defer w.Close()
		w.Send(probe)
		_, err := w.Receive(probe)
		return err == nil
	})
}

func TestCloseDoesNotWaitForClients(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t")
	deaf, parked := b.Dial(), b.Dial()
	deaf.MustProduce("t", 0, strings.Repeat("x", 900_000))
	for range 100 {
		deaf.Send(nodetest.FetchRequest("t", 0))
	}
	parked.Send(nodetest.Waiting(nodetest.FetchRequest("t", 1)))
	nodetest.Ask[kmsg.Response](b.Dial(), nodetest.MetadataRequest(1))
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	parked.WantClosed()
}
