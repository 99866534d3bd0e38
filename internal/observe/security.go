package observe

// Denied is something that the authorizer refused. Its numbers are those of Kafka's ACLs.
type Denied struct {
	Principal string `json:"principal"`
	Host      string `json:"host"`
	Operation int8   `json:"operation"`
	Type      int8   `json:"type"`
	Name      string `json:"name"`
}

// Denial counts the refusals of one thing.
type Denial struct {
	Denied
	Count int64  `json:"count"`
	Last  Moment `json:"last"`
}

// Deny notes a refusal of the authorizer.
func (r *Recorder) Deny(denied Denied) {
	r.Denials.Add(1)
	denied.Principal, denied.Name = Clip(denied.Principal), Clip(denied.Name)
	r.mu.Lock()
	defer r.mu.Unlock()
	denial := r.denials.touch(denied)
	denial.Denied, denial.Last = denied, r.Now()
	denial.Count++
}

// Login is who tried to log in, as far as that is known.
type Login struct {
	Client   Client `json:"client"`
	Listener string `json:"listener"`
	// Principal is empty unless the client named a user that exists.
	Principal string `json:"principal,omitempty"`
}

// LoginFailure counts the failures of one Login, and has the reason of the latest.
type LoginFailure struct {
	Login
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	Last   Moment `json:"last"`
}

// FailedLogin notes that the connection did not get through TLS or SASL.
func (c *Connection) FailedLogin(principal, reason string) {
	state, r := c.State(), c.recorder
	r.FailedLogins.Add(1)
	login := Login{state.Client, state.Listener, Clip(principal)}
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.logins.touch(login)
	failure.Login, failure.Reason, failure.Last = login, Clip(reason), r.Now()
	failure.Count++
}

// Admitted notes who the client turned out to be, which settles its earlier failures.
func (c *Connection) Admitted(principal string) {
	c.change(func(s *State) { s.Principal, s.Admitted = Clip(principal), c.recorder.Now() })
	state, r := c.State(), c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logins.remove(Login{state.Client, state.Listener, state.Principal})
}
