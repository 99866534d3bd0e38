package monitor

type unsupportedKey struct {
	client Client
	api    string
}

// UnsupportedRequest counts a client's requests of an API, or of a version of it, that
// this broker does not have.
type UnsupportedRequest struct {
	Client   Client `json:"client"`
	Software string `json:"software"`
	API      string `json:"api"`
	// Reason is the error for the latest of them.
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	Last   Uptime `json:"last"`
}

// SentUnsupported records a request that the broker has no handler for.
func (c *Connection) SentUnsupported(api, reason string) {
	c.record(func(r *Recorder, state State) {
		request := r.unsupported.touch(unsupportedKey{state.Client, api})
		*request = UnsupportedRequest{Client: state.Client, Software: state.Software, API: api, Reason: reason, Count: request.Count + 1, Last: r.Now()}
	})
}
