package differential

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/differential/transcript"
)

// step is a request and the reply that one broker gave.
type step struct {
	source  string // the scenario's line
	key     kmsg.Key
	version int16
	request string
	reply   transcript.Field
}

// round is what the two runs of a scenario have in common.
type round struct {
	prefix   string
	origin   int64 // a time in the past, for the timestamps of records
	versions map[kmsg.Key]int16
	shared   map[kmsg.Key]versionRange
	toolbox  *toolbox
}

// run is one scenario being played against one broker.
type run struct {
	*side
	round

	normaliser  *transcript.Normaliser
	topicIDs    map[string][16]byte
	connections []*connection
	behind      bool // topics were created, and the broker may not serve them yet
	steps       []step
	gaveUp      error
}

// session is a connection within a run. A scenario gets one, and opens more with client.
type session struct {
	*run

	connection *connection
	// administrator, if set, makes the requests that are not compared, which this session may lack the rights for.
	administrator *session
}

// givingUp is the panic that ends a run that cannot go on.
type givingUp struct{ reason error }

// play runs a scenario to its end, or until it gives up.
func (b *side) play(round round, scenario func(*session)) (r *run) {
	r = &run{side: b, round: round, topicIDs: map[string][16]byte{}}
	r.normaliser = transcript.NewNormaliser(transcript.Scope{Port: b.port(), Prefix: r.prefix, Started: time.Now(), Origin: r.origin})
	defer func() {
		for _, connection := range r.connections {
			connection.close()
		}
		switch cause := recover().(type) {
		case nil:
		case givingUp:
			r.gaveUp = cause.reason
		default:
			r.gaveUp = fmt.Errorf("%s: %v", scenarioLine(), cause) // most likely an index into a reply that lacks the entry
		}
	}()
	scenario(r.client("scenario"))
	return r
}

func (r *run) giveUp(format string, arguments ...any) {
	panic(givingUp{fmt.Errorf("%s: %w", scenarioLine(), fmt.Errorf(format, arguments...))})
}

// client opens another connection, with its own client id.
func (r *run) client(id string) *session {
	connection := &connection{address: r.address, clientID: id}
	r.connections = append(r.connections, connection)
	return &session{run: r, connection: connection}
}

// name makes a topic, group or transactional id that no other run uses.
func (r *run) name(name string) string { return r.prefix + name }

// version is the version in which requests of an API go out, unless they set "Version".
func (r *run) version(key kmsg.Key) int16 {
	if version, chosen := r.versions[key]; chosen {
		return version
	}
	return r.served[key].newest
}

// send makes a request a step of the comparison. It returns once the broker
// has done what the request started, so the next step sees the outcome.
func (s *session) send(request kmsg.Request, edits ...with) kmsg.Response {
	s.awaitNewTopics()
	s.prepare(request, edits)
	defer s.lockTransactionalWrites(request)()
	return s.startFrame(request, s.connection.frame(request))()
}

// start is send for a request that the broker will hold. Its reply becomes a
// step when the returned function is called.
func (s *session) start(request kmsg.Request, edits ...with) (await func() kmsg.Response) {
	s.awaitNewTopics()
	s.prepare(request, edits)
	return s.startFrame(request, s.connection.frame(request))
}

// sendEdited is send for a frame that no encoder would produce.
func (s *session) sendEdited(request kmsg.Request, edit func(frame []byte) []byte, edits ...with) {
	s.awaitNewTopics()
	s.prepare(request, edits)
	s.startFrame(request, edit(s.connection.frame(request)))()
}

func (s *session) startFrame(request kmsg.Request, frame []byte) (await func() kmsg.Response) {
	s.write(frame)
	source := scenarioLine()
	return func() kmsg.Response {
		step := step{source: source, key: kmsg.Key(request.Key()), version: request.GetVersion()}
		step.request = s.normaliser.Request(request)
		response, body := s.receive(request)
		if response == nil {
			step.reply = transcript.Field{Label: step.key.Name(), Value: transcript.Closed}
			s.steps = append(s.steps, step)
			return request.ResponseKind()
		}
		s.learnTopicIDs(response)
		step.reply = s.normaliser.Reply(response, body)
		s.steps = append(s.steps, step)
		s.awaitEffects(request, response)
		return response
	}
}

// sendUnanswered writes a request that has no reply. The next step on this
// connection shows whether the broker kept silent, and the connection open.
func (s *session) sendUnanswered(request kmsg.Request, edits ...with) {
	s.awaitNewTopics()
	s.prepare(request, edits)
	s.write(s.connection.frame(request))
	s.connection.read++
}

// ask makes a request that is not compared, in the newest version.
func (s *session) ask(request kmsg.Request, edits ...with) kmsg.Response {
	if s.administrator != nil {
		return s.administrator.ask(request, edits...)
	}
	if request.Key() != kmsg.CreateTopics.Int16() {
		s.awaitNewTopics()
	}
	newest := with{"Version": s.served[kmsg.Key(request.Key())].newest}
	s.prepare(request, append([]with{newest}, edits...))
	defer s.lockTransactionalWrites(request)()
	s.write(s.connection.frame(request))
	response, _ := s.receive(request)
	if response == nil {
		s.giveUp("%s: %w", s.normaliser.Request(request), errClosed)
	}
	s.learnTopicIDs(response)
	return response
}

func (s *session) write(frame []byte) {
	if err := s.connection.write(frame); err != nil {
		s.giveUp("%w", err)
	}
}

// receive returns nil if the broker closed the connection.
func (s *session) receive(request kmsg.Request) (kmsg.Response, []byte) {
	for deadline := time.Now().Add(*replyTimeout); ; {
		response, body, err := s.connection.receive(request)
		if err != nil && !errors.Is(err, errClosed) {
			s.giveUp("%s: %w", s.normaliser.Request(request), err)
		}
		if !awaitsProducerIDs(response) || time.Now().After(deadline) {
			return response, body
		}
		s.write(s.connection.frame(request))
	}
}

// until polls a condition, whose requests should not be compared ones.
func (r *run) until(what string, condition func() bool) {
	deadline := time.Now().Add(*replyTimeout)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			r.giveUp("waited %v until %s", *replyTimeout, what)
		}
		<-time.After(pause)
	}
}

// scenarioLine names the line that the running scenario has reached.
func scenarioLine() string {
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	line := ""
	for frame, more := frames.Next(); more && !strings.HasSuffix(frame.Function, ".play"); frame, more = frames.Next() {
		if strings.HasPrefix(filepath.Base(frame.File), "scenarios_") {
			line = fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
	return line
}
