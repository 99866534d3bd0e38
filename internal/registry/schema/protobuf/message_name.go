package protobuf

// MessageOf returns the full name of the message that a payload's indexes choose, or "" if they choose none.
func (s *Schema) MessageOf(payload []byte) string {
	d, _, err := s.open(payload)
	if err != nil {
		return ""
	}
	return string(d.FullName())
}

// CheckMessage returns an error unless a name chooses one of the schema's messages.
func (s *Schema) CheckMessage(name string) error {
	_, err := s.findMessage(name)
	return err
}
