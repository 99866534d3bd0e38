package batch

// Excerpt builds an uncompressed batch from source's records, starting at an offset, for a reader that
// cannot hold them all. accept is called with each record and its size. The batch ends before the
// first record that it refuses, and that record's offset is returned. For a record larger than
// maxRecordBytes, accept gets only the offset and must refuse. The result is valid until the Builder
// begins another batch.
func (builder *Builder) Excerpt(source Batch, from int64, maxRecordBytes int, accept func(record *Record, size int) bool) (Batch, int64, error) {
	b := builder.begin(source[:HeaderSize])
	b.setAttributes(b.attributes() &^ codecMask)
	end, size := source.LastOffset()+1, 0
	read := func(s *scanner, recordSize int) error {
		size = recordSize
		if size > maxRecordBytes {
			return s.skim(size)
		}
		return s.read(size)
	}
	err := scan(source, read, func(record *Record) bool {
		switch {
		case record.Offset < from:
		case accept(record, size):
			builder.add(record)
		default:
			end = record.Offset
			return false
		}
		return true
	})
	Batch(builder.out).putInt32(lastOffsetDeltaAt, int32(end-1-source.BaseOffset()))
	return builder.Finish(), end, err
}
