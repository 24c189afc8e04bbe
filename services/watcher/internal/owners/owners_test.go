package owners

import (
	"log/slog"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/pkg/event"
)

func TestAFullQueueTakesNoMoreAndBlocksNobody(t *testing.T) {
	f, err := New(&rest.Config{Host: "http://127.0.0.1:1"}, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer f.queue.ShutDown()
	for i := range maxQueued + 10 {
		f.Ask("shop", event.Ref{Kind: "Shard", Name: strconv.Itoa(i)})
	}
	if queued := f.queue.Len(); queued != maxQueued {
		t.Errorf("%d are queued", queued)
	}
}
