package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/crashfeed/crashfeed/pkg/client"
	"github.com/crashfeed/crashfeed/services/internal/text"
)

// atOnce keeps many ids from taking minutes, since the api waits some seconds for the result of each resend.
const atOnce = 8

// forEach acts on every id, and prints in order what became of each. One that is refused holds back no other.
// A failure that all would meet, such as a wrong token, leaves the rest untried.
func forEach(cmd *cobra.Command, ids []string, noun string, act func(ctx context.Context, id string) (outcome string, err error)) error {
	var failures []error
	for start := 0; start < len(ids); start += atOnce {
		batch := ids[start:min(start+atOnce, len(ids))]
		outcomes, errs := make([]string, len(batch)), make([]error, len(batch))
		var acting sync.WaitGroup
		for i, id := range batch {
			acting.Go(func() { outcomes[i], errs[i] = act(cmd.Context(), id) })
		}
		acting.Wait()
		for i, id := range batch {
			if errs[i] != nil {
				failures = append(failures, fmt.Errorf("%s: %w", id, errs[i]))
			} else if _, err := fmt.Fprintln(cmd.OutOrStdout(), text.Line(noun+" "+id+" "+outcomes[i])); err != nil {
				return err
			}
		}
		if left := len(ids) - start - len(batch); left > 0 && slices.ContainsFunc(errs, concernsAll) {
			return errors.Join(append(failures, fmt.Errorf("%d more were not tried", left))...)
		}
	}
	return errors.Join(failures...)
}

func concernsAll(err error) bool {
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		return refusal.Status != http.StatusNotFound && refusal.Status != http.StatusConflict
	}
	return err != nil
}
