//go:build soak

package differential

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const randomSeeds = 100

func slowScenarios() []scenario {
	var scenarios []scenario
	for protocol, versions := range protocols() {
		scenarios = append(scenarios, scenario{name: "transactions run out of epochs, " + protocol, play: epochsRunOut, versions: versions})
	}
	return scenarios
}

func epochsRunOut(s *session) {
	topic, p := s.topic("a", 1), s.producer("p")
	for p.epoch < math.MaxInt16-3 {
		bumped := s.ask(p.bump()).(*kmsg.InitProducerIDResponse)
		if bumped.ProducerEpoch != p.epoch+1 {
			s.giveUp("epoch %d was bumped to %d, with error code %d", p.epoch, bumped.ProducerEpoch, bumped.ErrorCode)
		}
		p.epoch++
	}
	for range 4 {
		p.write(topic, 0, "a")
		before := p.posing(0, 0)
		p.commit()
		s.send(before.endRequest(true))
		s.send(before.endRequest(false))
		if p.version(kmsg.EndTxn) < 5 {
			p.initialise(p.bump())
			s.send(before.bump())
		}
		s.send(p.describe())
	}
	s.send(fetchCommitted(topic, 0, 0))
}
