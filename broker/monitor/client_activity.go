package monitor

// maxOpenUses limits how many topic uses of open connections one ClientActivity includes.
const maxOpenUses = 4096

// ClientActivity is a copy of everything that a Recorder has about applications. Brokers of
// different releases exchange it as JSON, so fields may be added but not renamed.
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

// ClientActivity returns a snapshot of the recorded activity.
func (r *Recorder) ClientActivity() ClientActivity {
	r.mu.Lock()
	activity := ClientActivity{
		Uses: r.pastUses.values(), Arrivals: r.arrivals.values(), Lookups: r.lookups.values(),
		MissingOffsets: r.missingOffsets.values(), EndOffsetLookups: r.endOffsetLookups.values(), AutoCreatedTopics: r.autoCreated.values(),
		Denials: r.denials.values(), LoginFailures: r.loginFailures.values(), UnsupportedRequests: r.unsupported.values(),
	}
	r.mu.Unlock()

	// The arrivals table may have evicted a host whose connections are still open.
	listed := make(map[Arrival]bool, len(activity.Arrivals))
	for _, arrival := range activity.Arrivals {
		listed[arrival] = true
	}
	room := maxOpenUses
	for _, connection := range r.Connections() {
		state, uses := connection.Read()
		if state.Role != Application {
			continue
		}
		if arrival := (Arrival{state.Client.Host, state.Listener}); state.UsedAdvertisedAddress && !listed[arrival] {
			activity.Arrivals, listed[arrival] = append(activity.Arrivals, arrival), true
		}
		uses = uses[:min(room, len(uses))]
		activity.Uses, room = append(activity.Uses, uses...), room-len(uses)
	}
	activity.Now = r.Now()
	return activity
}
