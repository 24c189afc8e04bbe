package bus

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// LastSequence asks a stream's leader for the sequence of the last message on any of the subjects. It is 0 if there is none.
//
// Only this tells a reader that it has everything. NATS may put a consumer or a watch on a replica that is still
// catching up, which then says that nothing is pending. The client's own call may ask such a replica too.
func LastSequence(ctx context.Context, js jetstream.JetStream, stream string, subjects ...string) (last uint64, err error) {
	for _, subject := range subjects {
		sequence, err := lastOn(ctx, js, stream, subject)
		if err != nil {
			return 0, fmt.Errorf("find the end of stream %s: %w", stream, err)
		}
		last = max(last, sequence)
	}
	return last, nil
}

func lastOn(ctx context.Context, js jetstream.JetStream, stream, subject string) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := json.Marshal(struct {
		Subject string `json:"last_by_subj"`
	}{subject})
	if err != nil {
		return 0, err
	}
	reply, err := js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.MSG.GET."+stream, request)
	if err != nil {
		return 0, err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Message struct {
			Sequence uint64 `json:"seq"`
		} `json:"message"`
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return 0, err
	}
	if answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		return 0, answer.Error
	}
	return answer.Message.Sequence, nil
}
