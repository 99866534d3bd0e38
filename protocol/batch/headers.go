package batch

// LastHeader returns the value of the record's last header with a key, or nil if it has none.
func (r *Record) LastHeader(key string) (value []byte) {
	count, at := varlongAt(r.Headers, 0, maxVarintSize)
	for ; count > 0 && at < len(r.Headers); count-- {
		var name, content []byte
		name, at = bytesAt(r.Headers, at)
		content, at = bytesAt(r.Headers, at)
		if string(name) == key {
			value = content
		}
	}
	return value
}
