package batch

// Excerpt builds an uncompressed batch of source's records from an offset on, for a reader that
// could not hold them all. accept gets each record and its size, and the batch ends before the
// first that it refuses, whose offset is returned. Of a record above maxRecordBytes, which it must
// refuse, it gets only the offset. The result is valid until the Builder begins another batch.
func (u *Builder) Excerpt(source Batch, from int64, maxRecordBytes int, accept func(record *Record, size int) bool) (Batch, int64, error) {
	b := u.begin(source[:HeaderSize])
	b.setAttributes(b.attributes() &^ codecMask)
	end, size := source.LastOffset()+1, 0
	read := func(s *scanner, recordSize int) error {
		if size = recordSize; size > maxRecordBytes {
			return s.skim(size)
		}
		return s.read(size)
	}
	err := scan(source, read, func(record *Record) bool {
		switch {
		case record.Offset < from:
		case accept(record, size):
			u.add(record)
		default:
			end = record.Offset
			return false
		}
		return true
	})
	Batch(u.out).putInt32(lastOffsetDeltaAt, int32(end-1-source.BaseOffset()))
	return u.Finish(), end, err
}
