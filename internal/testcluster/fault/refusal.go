package fault

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
)

// Refusal returns the response in which every part of a request has one error, or nil
// if the API has no place for it. It may change the request.
func Refusal(request kmsg.Request, image *metadata.Image, code int16) kmsg.Response {
	everything := &Verdict{faults: []*Fault{{code: code}}}
	return everything.Answer(request, image, func() kmsg.Response { return nil })
}
