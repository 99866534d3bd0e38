package protobuf

// MessageOf returns the full name of the message that a payload's message indexes select, or "" if
// they are not valid.
func (s *Schema) MessageOf(payload []byte) string {
	d, _, err := s.splitPayload(payload)
	if err != nil {
		return ""
	}
	return string(d.FullName())
}

// CheckMessage returns an error unless name identifies exactly one of the schema's messages.
func (s *Schema) CheckMessage(name string) error {
	_, err := s.findMessage(name)
	return err
}
