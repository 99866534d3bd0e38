package differential

import (
	"regexp"
	"slices"
	"sync"

	"github.com/minnow/minnow/integration/differential/transcript"
)

// Departure is a deliberate difference between Minnow and Kafka.
type Departure struct {
	// What each does, and why, as docs/compatibility.md says it.
	Kafka, Minnow, Reason string
	// Or else a feature that Minnow lacks, and its APIs.
	Absent string
	APIs   []string

	Signs []Sign
}

// Sign is how a departure shows in the replies. Each field is a regular
// expression for the whole text, and an empty one matches anything.
type Sign struct {
	Scenario      string
	Path          string
	Kafka, Minnow string
}

// Allowance excuses the deliberate differences, and remembers which occurred.
// It is safe for concurrent use.
type Allowance struct {
	mutex sync.Mutex
	signs []*matcher
}

type matcher struct {
	sign     Sign
	patterns [4]*regexp.Regexp
	occurred bool
}

// NewAllowance returns an Allowance for the signs of Deliberate.
func NewAllowance() *Allowance {
	allowance := &Allowance{}
	for _, departure := range Deliberate() {
		for _, sign := range departure.Signs {
			m := &matcher{sign: sign}
			for i, pattern := range []string{sign.Scenario, sign.Path, sign.Kafka, sign.Minnow} {
				if pattern != "" {
					m.patterns[i] = regexp.MustCompile("^(?:" + pattern + ")$")
				}
			}
			allowance.signs = append(allowance.signs, m)
		}
	}
	return allowance
}

// Unlisted removes the deliberate ones from the differences found in a scenario.
func (a *Allowance) Unlisted(scenario string, found []transcript.Difference) []transcript.Difference {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return slices.DeleteFunc(found, func(difference transcript.Difference) bool {
		return slices.ContainsFunc(a.signs, func(m *matcher) bool {
			for i, text := range []string{scenario, difference.Path, difference.Kafka, difference.Candidate} {
				if m.patterns[i] != nil && !m.patterns[i].MatchString(text) {
					return false
				}
			}
			m.occurred = true
			return true
		})
	})
}

// Unused returns the signs that have excused nothing.
func (a *Allowance) Unused() []Sign {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	var unused []Sign
	for _, m := range a.signs {
		if !m.occurred {
			unused = append(unused, m.sign)
		}
	}
	return unused
}
