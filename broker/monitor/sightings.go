package monitor

// maxOpenUses bounds the uses of open connections in one Sightings.
const maxOpenUses = 4096

// Sightings is a copy of all that a Recorder remembers of applications. Brokers
// send it to one another, so its JSON may gain fields and must not change others.
type Sightings struct {
	Now           Moment         `json:"now"`
	Uses          []Use          `json:"uses"`
	Arrivals      []Arrival      `json:"arrivals"`
	Inquiries     []Inquiry      `json:"inquiries"`
	FreshStarts   []FreshStart   `json:"freshStarts"`
	Seeks         []Seek         `json:"seeks"`
	Creations     []Creation     `json:"creations"`
	Denials       []Denial       `json:"denials"`
	LoginFailures []LoginFailure `json:"loginFailures"`
}

// Sightings returns what is remembered now.
func (r *Recorder) Sightings() Sightings {
	r.mu.Lock()
	seen := Sightings{
		Uses: r.pastUses.values(), Arrivals: r.arrivals.values(), Inquiries: r.inquiries.values(),
		FreshStarts: r.starts.values(), Seeks: r.seeks.values(), Creations: r.creations.values(),
		Denials: r.denials.values(), LoginFailures: r.logins.values(),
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
		if arrival := (Arrival{state.Client.Host, state.Listener}); state.HasArrived && !listed[arrival] {
			seen.Arrivals, listed[arrival] = append(seen.Arrivals, arrival), true
		}
		uses = uses[:min(room, len(uses))]
		seen.Uses, room = append(seen.Uses, uses...), room-len(uses)
	}
	seen.Now = r.Now()
	return seen
}
