package report

// UsersName is the report of which each broker gives Users.
const UsersName = "users"

// Users lets a tool tell whether a change to a stored password has taken effect.
type Users struct {
	// Origins has each user that the broker's settings give a password: "replaceable"
	// if a stored password takes its place, and otherwise "node-login" or "login-module".
	Origins map[string]string `json:"origins"`
	// MetadataOffset is how far the broker has read the metadata log.
	MetadataOffset int64 `json:"metadataOffset"`
}
