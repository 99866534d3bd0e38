package monitor

// maxOpenUses bounds the uses of open connections in one Sightings.
const maxOpenUses = 4096

// ClientActivity is a copy of all that a Recorder remembers of applications. Brokers
// send it to one another, so its JSON may gain fields and must not change others.
type ClientActivity struct {
	Now                 Uptime               `json:"now"`
	Uses                []TopicUse           `json:"uses"`
	Arrivals            []Arrival            `json:"arrivals"`
	Lookups             []Lookups            `json:"inquiries"`
	MissingOffsets      []MissingOffsets     `json:"freshStarts"`
	EndOffsetLookups    []EndOffsetLookup    `json:"seeks"`
	AutoCreatedTopics   []AutoCreatedTopic   `json:"creations"`
	Denials             []Denial             `json:"denials"`
	LoginFailures       []LoginFailure       `json:"loginFailures"`
	UnsupportedRequests []UnsupportedRequest `json:"unsupportedRequests"`
}

// ClientActivity returns what is remembered now.
func (r *Recorder) ClientActivity() ClientActivity {
	r.mu.Lock()
	seen := ClientActivity{
		Uses: r.pastUses.values(), Arrivals: r.arrivals.values(), Lookups: r.lookups.values(),
		MissingOffsets: r.starts.values(), EndOffsetLookups: r.seeks.values(), AutoCreatedTopics: r.creations.values(),
		Denials: r.denials.values(), LoginFailures: r.logins.values(), UnsupportedRequests: r.unsupported.values(),
	}
	r.mu.Unlock()

	// The table may have forgotten a host whose connections are still open.
	listed := make(map[Arrival]bool, len(seen.Arrivals))
	for _, arrival := range seen.Arrivals {
		listed[arrival] = true
	}
	room := maxOpenUses
	for _, connection := range r.Connections() {
		state, uses := connection.Read()
		if state.Role != Application {
			continue
		}
		if arrival := (Arrival{state.Client.Host, state.Listener}); state.UsedAdvertisedAddress && !listed[arrival] {
			seen.Arrivals, listed[arrival] = append(seen.Arrivals, arrival), true
		}
		uses = uses[:min(room, len(uses))]
		seen.Uses, room = append(seen.Uses, uses...), room-len(uses)
	}
	seen.Now = r.Now()
	return seen
}
