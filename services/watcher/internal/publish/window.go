package publish

import "time"

// window is how many snapshots a partition sends before it waits for their acknowledgements. It follows what the server
// can store in time: one that is late still stores a batch, so sending it all again would only make it later.
type window int

const (
	firstWindow window = 8
	// A window doubles only if it can then still be stored well within ackTimeout.
	promptAck = ackTimeout / 5
)

// after returns the window that follows a batch.
func (w window) after(sent int, took time.Duration, err error) window {
	switch {
	case err != nil:
		return 1
	case took > 2*promptAck:
		return max(w/2, 1)
	case took < promptAck && sent == int(w):
		return min(2*w, maxBatch)
	}
	return w
}
