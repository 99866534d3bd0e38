package batch

import "github.com/minnow/minnow/protocol/errcode"

// rewrite encodes an inspected batch again, in codec and with its records
// numbered from 0. The records stream through, so it holds little more than
// its result, and it gives up as soon as that passes maxBytes.
func rewrite(source Batch, codec Codec, level, maxBytes int) (Batch, error) {
	s, err := openScanner(source)
	if err != nil {
		return nil, wireError(err)
	}
	defer s.close()

	builder := Builder{out: make(sink, 0, len(source))}
	b := builder.begin(source[:HeaderSize])
	b.setAttributes(b.attributes()&^codecMask | uint16(codec))
	b.putInt32(countAt, source.Count())
	builder.level = level
	tail := builder.tail()
	for index := int64(0); index < int64(source.Count()) && len(builder.out) <= maxBytes; index++ {
		size, err := s.nextSize()
		f := fieldReader{scanner: s, left: size, err: err}
		timestampDelta, _ := f.head()
		*tail = appendHead(*tail, timestampDelta, index, f.left)
		for f.left > 0 && f.err == nil && len(builder.out) <= maxBytes {
			*tail = append(*tail, f.piece(min(f.left, windowSize))...)
			builder.flushIfFull()
		}
		if f.err != nil {
			return nil, wireError(f.err)
		}
	}
	b = builder.Finish()
	if len(b) > maxBytes {
		return nil, errcode.New(errcode.MessageTooLarge,
			"stored as %s, the batch would be longer than max.message.bytes, which is %d", codec, maxBytes)
	}
	return b, nil
}
